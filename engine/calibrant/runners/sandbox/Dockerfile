# Python and R, with the packages that the examples use.
#   docker build -t calibrant-sandbox <this folder>
FROM python:3.12-slim-bookworm

RUN apt-get update \
    && apt-get install -y --no-install-recommends \
        r-base-core r-bioc-deseq2 r-bioc-edger r-bioc-limma r-bioc-sva \
    && rm -rf /var/lib/apt/lists/*

RUN pip install --no-cache-dir \
    anndata numpy pandas pydeseq2 scanpy scikit-learn scipy statsmodels

USER nobody

# A worker for R scripts, in base R. It speaks the protocol of worker.py and the format of
# exchange.py. Its own names are out of the reach of the script, which runs in the global
# environment, and of the packages that the script attaches.

local(envir = new.env(parent = baseenv()), {
  RECORD <- 0L; TEXT <- 1L; DOUBLE <- 2L; INTEGER <- 3L
  home <- getwd()
  given <- file.path(dirname(home), "given")
  tree <- file.path(home, "tree")
  answer <- file.path(home, "answer")

  read_value <- function(stream) {
    integers <- function(n) readBin(stream, "integer", n, size = 4, endian = "little")
    kind <- integers(1)
    n <- integers(1)
    if (kind == RECORD) {
      sapply(read_value(stream), function(name) read_value(stream), simplify = FALSE)
    } else if (kind == TEXT) {
      text <- readBin(readBin(stream, "raw", integers(1)), "character", n)
      Encoding(text) <- "UTF-8"
      text
    } else if (kind == DOUBLE) {
      readBin(stream, "double", n, endian = "little")
    } else {
      integers(n)
    }
  }

  write_value <- function(value, stream) {
    put <- function(x) writeBin(x, stream, endian = "little")
    if (is.list(value)) {
      put(c(RECORD, length(value)))
      for (each in c(list(as.character(names(value))), value)) write_value(each, stream)
    } else if (is.character(value)) {
      bytes <- writeBin(enc2utf8(value), raw(), useBytes = TRUE)
      put(c(TEXT, length(value), length(bytes)))
      put(bytes)
    } else {
      put(c(if (is.integer(value)) INTEGER else DOUBLE, length(value)))
      put(value)
    }
  }

  read_given <- function(name) {
    stream <- file(file.path(given, name), "rb")
    on.exit(close(stream))
    read_value(stream)
  }

  to_column <- function(value) {
    if (!is.list(value)) return(replace(value, is.nan(value), NA))
    factor(value$codes, seq_along(value$levels) - 1L, value$levels)
  }

  from_column <- function(column) {
    if (is.numeric(column) || is.logical(column)) {
      return(replace(as.double(column), is.na(column), NaN))
    }
    text <- as.character(column)
    levels <- unique(text[!is.na(text)])
    list(codes = match(text, levels, nomatch = 0L) - 1L, levels = levels)
  }

  hand_in_table <- function(table) {
    if (is.numeric(table) && length(table) == 1 && !any(tolower(names(table)) != "auc")) {
      table <- data.frame(auc = as.double(table))
    }
    if (is.numeric(table) && is.null(dim(table)) && !is.null(names(table))) {
      table <- data.frame(feature = names(table), pvalue = unname(table))
    }
    if (length(dim(table)) != 2 && !is.list(table)) {
      stop("analyze returned ", class(table)[1], ". It must return a data frame with the ",
           "features as row names and a column 'pvalue'.", call. = FALSE)
    }
    table <- as.data.frame(table)
    columns <- Filter(function(column) NCOL(column) == 1, as.list(table))
    record <- list(
      index = row.names(table),
      names = as.character(names(columns)),
      columns = structure(lapply(columns, from_column), names = seq_along(columns))
    )
    stream <- file(answer, "wb")
    on.exit(close(stream))
    write_value(record, stream)
  }

  call_analyze <- function() {
    draw <- read_given("draw")
    ids <- draw$samples$index
    draw$values[is.nan(draw$values)] <- NA
    data <- matrix(draw$values, ncol = length(ids), dimnames = list(draw$features$index, ids))
    samples <- structure(
      lapply(draw$samples$columns, to_column),
      names = draw$samples$names, row.names = ids, class = "data.frame",
      test = draw$design$test, adjust = draw$design$adjust, unit = draw$design$unit,
      event = draw$design$event,
      level = as.double(Sys.getenv("CALIBRANT_LEVEL"))
    )
    if (!is.null(sets <- draw[["sets"]])) {
      of_set <- factor(rep(sets$names, sets$sizes), sets$names)
      attr(samples, "sets") <- split(rownames(data)[sets$members + 1], of_set)
    }
    analyze <- get("analyze", globalenv(), mode = "function")
    hand_in_table(analyze(data, samples))
  }

  # What a script under Rscript can rely on, and would otherwise get from the worker's process.
  stand_ins <- function(script) {
    leave <- function(save = "default", status = 0, runLast = TRUE) {
      if (status != 0) stop("The script quit with status ", status, ".", call. = FALSE)
      invokeRestart("script_ends")
    }
    arguments <- function(trailingOnly = FALSE) {
      if (trailingOnly) character() else c("R", "--no-echo", paste0("--file=", script))
    }
    depth <- function() if (identical(parent.frame(), globalenv())) 0L else sys.parent()
    as_main <- if (length(task$outputs)) list(sys.nframe = depth)
    c(list(quit = leave, q = leave, commandArgs = arguments), as_main)
  }

  run <- function() {
    withRestarts(source(script, print.eval = TRUE), script_ends = function() NULL)
    if (!length(task$outputs)) return(call_analyze())
    written <- Filter(file.exists, file.path(tree, task$outputs))
    if (!length(written)) {
      stop("It ended without writing ", file.path(tree, task$outputs[1]), ".", call. = FALSE)
    }
    closeAllConnections()
    file.copy(written[1], answer)
  }

  enter_fresh_tree <- function() {
    setwd(home)
    unlink(tree, recursive = TRUE)
    file.copy(file.path(given, "tree"), home, recursive = TRUE)
    setwd(file.path(tree, task$cwd))
  }

  # One run, which leaves neither files nor variables of the script to the next.
  serve <- function(seed) {
    enter_fresh_tree()
    rm(list = ls(globalenv(), all.names = TRUE), envir = globalenv())
    set.seed(seed, kind = "default", normal.kind = "default", sample.kind = "default")
    failure <- try(run(), silent = TRUE)
    grDevices::graphics.off()
    closeAllConnections()
    options(settings)
    if (inherits(failure, "try-error")) {
      unlink(answer)
      cat(failure, file = stderr())
    }
  }

  task <- read_given("task")
  script <- file.path(tree, task$script)
  attach(stand_ins(script), name = "calibrant", warn.conflicts = FALSE)
  options(warn = 1)  # Only a warning names the file that "cannot open the connection" is about.
  settings <- options()
  enter_fresh_tree()  # The package `here` notes the folder in which it is loaded.
  for (package in task$packages) suppressMessages(requireNamespace(package, quietly = TRUE))
  repeat {
    requests <- file("stdin")
    request <- unlist(strsplit(readLines(requests, n = 1), " "))
    close(requests)
    if (!length(request)) break
    if (length(request) == 2) serve(as.integer(request[2]))
    flush(stdout())
    cat(request[1], file = stderr())
  }
})

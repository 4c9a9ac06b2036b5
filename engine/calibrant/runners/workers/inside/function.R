# A worker for one function of a simulation study, in base R. It speaks the protocol of worker.py.
# A request is R source that calls `call_with` or `parameters`, and the answer is JSON.

local(envir = new.env(parent = baseenv()), {
  home <- getwd()
  given <- file.path(dirname(home), "given")
  task <- readLines(file.path(given, "task"), encoding = "UTF-8")

  listed <- function(texts) paste0("[", paste(texts, collapse = ","), "]")

  quoted <- function(text) {
    text <- gsub("[[:cntrl:]]", " ", gsub("([\\\\\"])", "\\\\\\1", enc2utf8(text)))
    sprintf("\"%s\"", text)
  }

  elements <- function(value) {
    if (is.list(value)) return(vapply(value, to_json, ""))
    if (!is.atomic(value)) stop("It returned a ", class(value)[1], ".", call. = FALSE)
    text <- if (is.character(value) || is.factor(value)) {
      quoted(as.character(value))
    } else if (is.logical(value)) {
      tolower(value)
    } else {
      sub("Inf", "Infinity", sprintf(if (is.integer(value)) "%d" else "%.17e", value))
    }
    replace(text, is.na(value), "NaN")
  }

  to_json <- function(value) {
    if (is.null(value)) return("null")
    kind <- if (is.data.frame(value)) "table" else if (is.list(value)) "list" else "vector"
    sprintf(
      "{\"kind\":\"%s\",\"values\":%s,\"names\":%s,\"dim\":%s,\"levels\":%s}", kind,
      listed(elements(value)), listed(quoted(as.character(names(value)))), listed(dim(value)),
      listed(quoted(as.character(levels(value))))
    )
  }

  users <- function() get(task[2], globalenv(), mode = "function", inherits = FALSE)
  call_with <- function(...) users()(...)
  parameters <- function() {
    lapply(as.list(formals(users())), function(default) nzchar(deparse(default)[1]))
  }

  requests <- environment()
  loaded <- FALSE
  serve <- function(seed) {
    if (!loaded) {
      setwd(dirname(task[1]))
      set.seed(0)  # What the file draws as it loads is then the same in every process.
      source(task[1])
      loaded <<- TRUE
    }
    set.seed(seed, kind = "default", normal.kind = "default", sample.kind = "default")
    answer <- to_json(eval(parse(file.path(given, "request"), encoding = "UTF-8"), requests))
    writeLines(answer, file.path(home, "answer"), useBytes = TRUE)
  }

  input <- file("stdin", "r")
  while (length(request <- unlist(strsplit(readLines(input, n = 1), " ")))) {
    if (length(request) == 2) try(serve(as.integer(request[2])))
    flush(stdout())
    cat(request[1], file = stderr())
  }
})

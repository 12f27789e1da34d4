#!/usr/bin/env bash
# Prints the first span of a given name from the console format on standard input, with line breaks.
set -euo pipefail
grep -m 1 -F "{\"Name\":\"$1\"" | sed -E '
  s/,("(SpanContext|Parent|SpanKind|StartTime|Status|Events|Resource|Instrumentation\w+)":|"Attributes":\[)/,\n \1/g
  s/([[,{])(\{?"[a-z]+\.[a-z_.]+":)/\1\n    \2/g'

// Warnings on the program's standard error.
#ifndef CLTAP_LOG_H
#define CLTAP_LOG_H

// Writes the line "cltap: MESSAGE: CAUSE".
void log_warning(const char *message, const char *cause);

#endif

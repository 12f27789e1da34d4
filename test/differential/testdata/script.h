// The script that the interpreter runs. Each line is one step: an operation, then NAME=NUMBER operands.
//
//   read thread=2 id=9 queue=3 buffer=4 event=10 wait=7
//
// Objects are numbered from 1, and an operand that is left out is 0.
#pragma once

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_LINE_SIZE = 256, MAX_WAIT_COUNT = 4 };

struct step {
  char text[MAX_LINE_SIZE];
  char operation[MAX_LINE_SIZE];
  long thread; // 0 for the main thread
  long id;     // the object that the step creates or acts on
  long context;
  long queue;
  long buffer;
  long source;
  long program;
  long kernel;
  long event; // receives the event of a command; 0 requests none
  long variant;
  long value;
  long blocking;
  long wait_list[MAX_WAIT_COUNT];
  unsigned wait_count;

  _Atomic enum { STEP_PENDING, STEP_RUNNING, STEP_DONE } state;
  long result;
};

static _Noreturn void reject_step(const struct step *step, const char *reason) {
  fprintf(stderr, "invalid step \"%s\": %s\n", step->text, reason);
  exit(2);
}

static long *find_operand(struct step *step, const char *name) {
  const struct {
    const char *name;
    long *address;
  } operands[] = {
      {"thread", &step->thread},   {"id", &step->id},         {"context", &step->context},
      {"queue", &step->queue},     {"buffer", &step->buffer}, {"source", &step->source},
      {"program", &step->program}, {"kernel", &step->kernel}, {"event", &step->event},
      {"variant", &step->variant}, {"value", &step->value},   {"blocking", &step->blocking},
  };
  for (size_t i = 0; i < sizeof operands / sizeof *operands; i++) {
    if (strcmp(name, operands[i].name) == 0) {
      return operands[i].address;
    }
  }
  if (strcmp(name, "wait") != 0 || step->wait_count == MAX_WAIT_COUNT) {
    reject_step(step, "unknown operand, or too many wait operands");
  }
  return &step->wait_list[step->wait_count++];
}

static void parse_step(struct step *step, char *line) {
  line[strcspn(line, "\n")] = '\0';
  memset(step, 0, sizeof *step);
  strcpy(step->text, line);
  strcpy(step->operation, strsep(&line, " "));
  while (line) {
    const char *name = strsep(&line, "=");
    if (!line) {
      reject_step(step, "operand without a value");
    }
    *find_operand(step, name) = atol(strsep(&line, " "));
  }
}

static struct step *read_script(FILE *file, size_t *step_count) {
  struct step *steps = NULL;
  char line[MAX_LINE_SIZE];
  *step_count = 0;
  while (fgets(line, sizeof line, file)) {
    steps = realloc(steps, (*step_count + 1) * sizeof *steps);
    if (!steps) {
      abort();
    }
    parse_step(&steps[*step_count], line);
    *step_count += 1;
  }
  return steps;
}

title: C (GCC)
extensions: [.c]
on_request: true
compile:
  command: [gcc, -O2, -std=gnu17, -pthread, -o, "{binary}", "{file}", -lm]
  reads: [.h, .c]
  version: [gcc, --version]
program: ["{file}"]
host:
  programs: {gcc: gcc}

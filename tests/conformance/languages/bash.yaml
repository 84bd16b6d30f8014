# A literal is made for `printf %b`, which is how bash writes a NUL.
quote: "'"
escapes: {'\': '\\', "'": "'\\''", "\n": '\n', "\r": '\r', "\0": '\0000'}
extension: .sh
prints_values: Bash has no values.

snippets:
  add: builtin echo "=> $((<<a>> + <<b>>))"
  negative: -x() { echo "=> $((-1 + 3))"; }; -x
  define: kept=<<number>>
  recall: echo "=> ${kept:-0}"
  count: echo "=> $((++counter))"
  two_values: !cannot Bash has no values.
  print: printf %b <<text>>
  print_error: printf %b <<text>> >&2
  print_bytes: printf 'a\377\0b'
  print_lines: for ((n = 1; n <= <<count>>; n++)); do echo "line $n"; done
  print_megabytes: yes "$(printf '%9999s' | tr ' ' x)" | head -c <<count>>M
  print_later: (sleep 0.2; echo later) &
  echo: cat
  echo_line: read -r line; echo "$line"
  warn: !cannot Bash has no warnings.
  fail: printf %b <<text>> >&2; false
  fail_in_function: !cannot A failure is an exit code, with no message or frames.
  bad_syntax: function (
  value_printed_as: !cannot Bash has no values.
  huge_value: !cannot Bash has no values.
  sleep: sleep <<seconds>>
  spin: while :; do :; done
  exit: exit <<code>>
  signal_self: kill -n <<number>> $$
  shell: sh -c "$(printf %b <<command>>)" || true
  hold_megabytes: printf -v held '%*s' $((<<count>> << 20)) ''
  read_file: cat <<path>>
  write_file: head -c <<megabytes>>M /dev/zero ><<path>>
  print_variable: name=<<name>>; printf %s "${!name-unset}"
  connect: ': </dev/tcp/127.0.0.1/<<port>>'
  start_threads: !cannot Bash has no threads.

tables:
  endless:
    plain: while :; do :; done
    sleep: sleep 99
    catch_all: trap '' INT TERM; while :; do sleep 99 || true; done
    cleanup: !cannot Bash runs nothing as a block ends.
    coroutine: coproc { while :; do :; done; }; wait
    promise: !cannot Bash has no promises.
    timer: !cannot Bash has no timers.
    thread: !cannot Bash has no threads.
    native_call:
      may_lose_state: Matching a pattern never looks for an interrupt.
      code: printf -v long '%99s'; [[ $long == +(+(+( )))b ]]
    printing_a_value: !cannot Bash has no values.
    printing_an_error: !cannot A failure is an exit code.
    functions: inner() { for (( ; ; )); do :; done; }; outer() { while :; do inner; done; }; until outer; do :; done
    substitution: never=$(while :; do :; done)
    pipeline: yes | while read -r _; do :; done

  left_spinning:
    job: (while :; do :; done) &

  hogs:
    small_pieces: printf -v piece '%1000000s'; for ((n = 0; n < 1000; n++)); do hog[n]=$piece; done
    one_piece: !cannot Bash grows a text bit by bit.

  stream_damage:
    close: exec >&-
    rebind: exec >/dev/null 2>&1 </dev/null
    close_descriptors: exec 0<&- 1>&- 2>&- 3>&- 4>&-

  redefinitions:
    printing: printf() { :; }
    encoding: IFS=e LC_ALL=C PATH=
    evaluation: source() { :; }; eval() { :; }; read() { :; }; trap() { :; }
    output: echo() { :; }; alias printf=false
    options: set -aeuo pipefail -o noclobber

  awkward_values:
    circular: !cannot Bash has no values.
    deep: !cannot Bash has no values.
    fails_to_print: !cannot Bash has no values.

  recursion:
    unbounded: !cannot A failure is an exit code, with no frames.

  programs:
    is_main: '[[ ${BASH_SOURCE[0]} == "$0" ]] && echo done'
    end_of_input: mapfile -t lines; [[ ${lines[*]} == "one two" ]] && echo done
    exit_hook: trap 'echo done' EXIT
    main_ends_first: !cannot A script ends without waiting for its jobs.
    final_exit: echo done; exit 0

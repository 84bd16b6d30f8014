name: AO tools
version: "1"
description: Each row of the evalProcess contract, on local processes.

server:
  command: toolkit
  args: [serve, --tools, ao, --timeout, 5s]

test_config:
  max_concurrency: 1
  # The first call may have to build the runtime.
  timeout_seconds: 600

tools:
  - name: createProcess
    tests:
      - name: spawns
        capture: {process: $.processId}
        expected:
          error: false
          fields:
            - {path: $.success, value: true}
            - {path: $.processId, pattern: "^[A-Za-z0-9_-]{43}$"}
            - {path: $.message, contains: created}

  - name: evalProcess
    tests:
      - name: it_worked
        input: {processId: "${capture.process}", code: "answer = 6 * 7 return answer"}
        expected:
          error: false
          allow_extra_fields: false
          fields:
            - {path: $.success, value: true}
            - {path: $.result, value: "42"}
            - {path: $.message, value: Code evaluated successfully}

      - name: no_result_in_time
        dependencies: [it_worked]
        input: {processId: "${capture.process}", code: "answer = 0 while true do end"}
        expected:
          error: false
          allow_extra_fields: false
          fields:
            - {path: $.success, value: false}
            - {path: $.message, value: Code evaluation failed or timed out}
            - {path: $.error, value: Evaluation returned null result}

      - name: a_timeout_changes_nothing
        dependencies: [no_result_in_time]
        input: {processId: "${capture.process}", code: answer}
        expected:
          fields:
            - {path: $.result, value: "42"}

      - name: a_lua_error
        input: {processId: "${capture.process}", code: "error('broken')"}
        expected:
          error: false
          allow_extra_fields: false
          fields:
            - &failed {path: $.success, value: false}
            - &anything_else {path: $.message, value: Failed to evaluate code in AO process}
            - {path: $.error, value: '[string "aos"]:1: broken'}

      - name: empty_code
        input: {processId: "${capture.process}", code: ""}
        expected:
          error: false
          fields: [*failed, *anything_else, {path: $.error, value: Lua code cannot be empty}]

      - name: overlong_code
        input:
          processId: "${capture.process}"
          code: "${capture.long}"
        expected:
          error: false
          fields:
            - *failed
            - *anything_else
            - {path: $.error, pattern: "^Lua code too long: .*10,000 characters.*ao-load-project"}

      - name: a_long_result
        input: {processId: "${capture.process}", code: "('-'):rep(10001)"}
        capture: {long: $.result}
        expected:
          fields:
            - {path: $.result, min_length: 10001, max_length: 10001}

      - name: a_malformed_id
        input: {processId: short, code: "1"}
        expected:
          error: false
          fields: [*failed, *anything_else, {path: $.error, contains: Malformed processId}]

      - name: an_unknown_id
        input: {processId: unknown-process-000000000000000000000000000, code: "1"}
        expected:
          error: false
          fields: [*failed, *anything_else, {path: $.error, contains: Unknown process}]

      - name: giving_the_process_away
        dependencies: [a_timeout_changes_nothing, a_lua_error, a_long_result, a_message]
        input: {processId: "${capture.process}", code: "Owner = 'nobody'"}
        expected:
          fields:
            - {path: $.success, value: true}

      - name: not_the_owner
        dependencies: [giving_the_process_away]
        input: {processId: "${capture.process}", code: "1"}
        expected:
          error: false
          fields: [*failed, *anything_else, {path: $.error, contains: not the owner}]

  - name: ao-send-message
    tests:
      - name: a_message
        input: {processId: "${capture.process}", action: Hello}
        expected:
          fields:
            - {path: $.success, value: true}
            - {path: $.result, contains: Action = Hello}

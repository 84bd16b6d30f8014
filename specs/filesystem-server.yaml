# Tests for the MCP project's filesystem server, in the run's temporary folder.
# It needs `mcp-server-filesystem` on the PATH: `npm ci` puts it in node_modules/.bin.
name: The filesystem server
capabilities: { tools: true }

setup:
  - { command: mkdir, args: [shared, private], working_dir: "${run.temp}" }
  - { command: touch, args: ["${run.temp}/private/key"] }

server:
  command: mcp-server-filesystem
  args: ["${run.temp}/shared"]

x-note: &note
  tool: write_file
  input: { path: "${run.temp}/shared/note.txt", content: "one\ntwo\n" }
x-clear: &clear
  command: find
  args: ["${run.temp}/shared", -mindepth, 1, -delete]

tools:
  - name: read_text_file
    tests:
      - name: reads an edit back
        setup:
          - *note
          - tool: edit_file
            input: { path: "${run.temp}/shared/note.txt", edits: [{ oldText: two, newText: three }] }
        input: { path: "${run.temp}/shared/note.txt" }
        expected:
          fields:
            - { path: "$[0].text", value: "one\nthree\n" }
        teardown: [*clear]

      - name: reads the file that a search found
        setup:
          - *note
          - tool: search_files
            input: { path: "${run.temp}/shared", pattern: "*.txt" }
            capture:
              found: { pattern: '/.*\.txt' }
        input: { path: "${capture.found}", head: 1 }
        expected:
          fields:
            - { path: "$[0].text", contains: one, not_contains: two }
        teardown: [*clear]

  - name: directory_tree
    tests:
      - name: has a moved file under its new name only
        setup:
          - *note
          - tool: move_file
            input: { source: "${run.temp}/shared/note.txt", destination: "${run.temp}/shared/moved.txt" }
        input: { path: "${run.temp}/shared" }
        expected:
          fields:
            - { path: "$[0].text", not_contains: note.txt }
            - { path: "$..[?@.name == 'moved.txt'].type", value: file }
            - { path: $.content, array_length: 1 }
        teardown: [*clear]

error_tests:
  - name: a file outside the folder is refused
    tool: read_text_file
    input: { path: "${run.temp}/private/key" }
    expected: { error_message_contains: Access denied }

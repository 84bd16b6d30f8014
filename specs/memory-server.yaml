# Tests for the MCP project's memory server, which keeps a graph in a file.
# It needs `mcp-server-memory` on the PATH: `npm ci` puts it in node_modules/.bin.
# Each test removes what it made, so the spec would also pass on a file that is kept between runs.
name: The memory server
capabilities: { tools: true }

server:
  command: mcp-server-memory
  env:
    MEMORY_FILE_PATH: ${run.temp}/memory.jsonl

setup:
  - tool: create_entities
    input:
      entities:
        - { name: Pen, entityType: product, observations: [blue] }
        - { name: Shop, entityType: place, observations: [] }
teardown:
  - { tool: delete_entities, input: { entityNames: [Pen, Shop] } }

tools:
  - name: create_entities
    tests:
      - name: adds what is new, and only that
        input:
          entities:
            - { name: Pen, entityType: product, observations: [] }
            - { name: Ink, entityType: product, observations: [black] }
        expected:
          fields:
            - { path: $.entities, array_length: 1, each: { path: $.name, value: Ink } }
        teardown:
          - { tool: delete_entities, input: { entityNames: [Ink] } }

  - name: open_nodes
    tests:
      - name: shows an added observation
        setup:
          - tool: add_observations
            input: { observations: [{ entityName: Pen, contents: [refillable] }] }
        input: { names: [Pen] }
        expected:
          fields:
            - { path: "$.entities[0].observations", value: [blue, refillable] }
        teardown:
          - tool: delete_observations
            input: { deletions: [{ entityName: Pen, observations: [refillable] }] }

  - name: search_nodes
    tests:
      - name: finds by observation
        input: { query: blue }
        expected:
          structured_schema:
            required: [entities]
            properties:
              entities: { type: array, minItems: 1, maxItems: 1 }
          fields:
            - { path: "$.entities[0].observations", not_contains: refillable }

  - name: read_graph
    tests:
      - name: forgets the relations of a deleted entity
        setup:
          - tool: create_entities
            input: { entities: [{ name: Lamp, entityType: product, observations: [] }] }
          - tool: create_relations
            input: { relations: [{ from: Shop, to: Lamp, relationType: sells }] }
          - &delete_lamp { tool: delete_entities, input: { entityNames: [Lamp] } }
        expected:
          fields:
            - { path: "$.entities[?@.name == 'Lamp']", absent: true }
            - { path: $.relations, value: [] }
        teardown: [*delete_lamp]

error_tests:
  - name: an observation needs its entity
    tool: add_observations
    input: { observations: [{ entityName: Nothing, contents: [x] }] }
    expected: { error_message_contains: Nothing not found }

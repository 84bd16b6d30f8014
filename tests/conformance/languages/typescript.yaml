extends: javascript
extension: .ts

snippets:
  add: (<<a>> as number) + <<b>>
  define: 'const kept: number = <<number>>;'
  fail_in_function: |
    function inner_step(): never { throw new Error("broken"); }
    function outer_step<T>(): T { inner_step(); }
    outer_step<string>();

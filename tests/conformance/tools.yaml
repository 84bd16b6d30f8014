# The code that test_tools.py runs. NAME stands for a tool, and `x` is an input.
python:
  call: tools.NAME(x)
  named: tools.greet(name="Ada", loud_voice=True)
  misnamed: tools.greet(nmae="Ada")
  caught: |
    try: tools.fail(x)
    except ToolError as error: message = str(error)
    message
  repeat: 'for _ in range(x): tools.echo(1)'
  retry: |
    while True:
        try: tools.NAME(x)
        except Exception: pass
  then_spin: |
    tools.echo(1)
    while True: pass
  then_exit: tools.echo(1); import os; os._exit(3)
  not_data: print
  pass_not_data: tools.echo(print)
  circular: c = []; c.append(c); c
  huge: '"a" * x'
  pass_huge: tools.echo("a" * x)
  has_tools: '"tools" in dir(__builtins__)'
  own_tools: tools = 5; tools
  define: 'def swap(a, b): return [b, a]'
  overlap: |
    from concurrent.futures import ThreadPoolExecutor
    with ThreadPoolExecutor(3) as pool: met = list(pool.map(tools.meet, [0, 1, 2]))
    met
  thread: |
    import threading
    got = []
    thread = threading.Thread(target=lambda: got.append(tools.echo(x)))
    thread.start(); thread.join()
    got[0]
  fork: |
    import os
    if not (child := os.fork()):
        try: tools.echo(1)
        except ToolError as error: print(error)
        os._exit(0)
    os.waitpid(child, 0)
javascript:
  call: await tools.NAME(x)
  named: 'await tools.greet({name: "Ada", loud_voice: true})'
  misnamed: 'await tools.greet({nmae: "Ada"})'
  caught: await tools.fail(x).catch((error) => error instanceof ToolError && error.message)
  repeat: for (let i = 0; i < x; i++) await tools.echo(1)
  retry: for (;;) try { await tools.NAME(x) } catch {}
  then_spin: await tools.echo(1); for (;;);
  then_exit: await tools.echo(1); process.exit(3)
  not_data: console.log
  pass_not_data: await tools.echo(console.log)
  circular: var c = []; c.push(c); c
  huge: '"a".repeat(x)'
  pass_huge: await tools.echo("a".repeat(x))
  has_tools: typeof tools !== "undefined"
  own_tools: const tools = 5; tools
  define: const swap = async (a, b) => [b, a]
  overlap: await Promise.all([0, 1, 2].map((n) => tools.meet(n)))
lua:
  call: tools.NAME(x)
  named: tools.greet{name = "Ada", loud_voice = true}
  misnamed: tools.greet{nmae = "Ada"}
  caught: select(2, pcall(tools.fail, x))
  repeat: for _ = 1, x do tools.echo(1) end
  retry: while true do pcall(tools.NAME, x) end
  then_spin: tools.echo(1) while true do end
  then_exit: tools.echo(1) os.exit(3)
  not_data: print
  pass_not_data: tools.echo(print)
  circular: c = {}; c[1] = c; return c
  huge: string.rep("a", x)
  pass_huge: tools.echo(string.rep("a", x))
  has_tools: tools ~= nil
  own_tools: tools = 5; return tools
  define: function swap(a, b) return {b, a} end
  thread: coroutine.wrap(function() return tools.echo(x) end)()
lisp:
  call: (tools:NAME x)
  named: (tools:greet :name "Ada" :loud-voice t)
  misnamed: (tools:greet :nmae "Ada")
  caught: (handler-case (tools:fail x) (tools:tool-error (error) (princ-to-string error)))
  repeat: (dotimes (i x) (tools:echo 1))
  retry: (loop (ignore-errors (tools:NAME x)))
  then_spin: (tools:echo 1) (loop)
  then_exit: (tools:echo 1) (sb-ext:exit :code 3 :abort t)
  not_data: "#'car"
  pass_not_data: "(tools:echo #'car)"
  circular: (let ((c (list 1))) (setf (car c) c))
  huge: |
    (make-string x :initial-element #\a :element-type 'base-char)
  pass_huge: |
    (tools:echo (make-string x :initial-element #\a :element-type 'base-char))
  has_tools: (and (find-package "TOOLS") t)
  own_tools: (defvar tools 5) tools
  define: (defun swap (a b) (list b a))
  thread: (sb-thread:join-thread (sb-thread:make-thread (lambda () (tools:echo x))))
  fork: |
    (require :sb-posix)
    (let ((child (sb-posix:fork)))
      (when (zerop child)
        (handler-case (tools:echo 1) (error (error) (princ error) (finish-output)))
        (sb-ext:exit :abort t))
      (sb-posix:waitpid child 0))

"""What is particular to the Lisp worker. tests/conformance has what holds for every language."""

import pytest

from toolkit import Session


@pytest.fixture(scope="module")
def lisp(backend):
    with Session("lisp", backend=backend) as session:
        yield session


@pytest.mark.parametrize(
    ("code", "values"),
    [
        ("(values)", []),
        ("(+ 1 2) (* * 2)", ["6"]),
        ("(let ((shared (list 1))) (list shared shared))", ["((1) (1))"]),
        ("(let ((ring (list 1))) (setf (cdr ring) ring))", ["#1=(1 . #1#)"]),
        ("(defpackage :one (:use :cl)) (in-package :one) (prog1 (symbol-package 'a) (in-package :cl-user))",
         ['#<PACKAGE "ONE">']),
        ("(handler-bind ((error #'continue)) (cerror \"Go on.\" \"no\") :resumed)", [":RESUMED"]),
        ("(signal 'error) :unhandled", [":UNHANDLED"]),
        ("(nth-value 2 (compile nil '(lambda () (+ 1 \"a\"))))", ["T"]),
        ('(uiop:strcat "a" "b")', ['"ab"']),
        ("(defun even (n) (or (= n 0) (odd (- n 1)))) (defun odd (n) (and (> n 0) (funcall 'even (- n 1))))"
         "(even 2000000)", ["T"]),
        ('(format nil "a~\r\n   b~@\r\n   c")', ['"ab\nc"']),
        ('(length (format nil "~~\r\n"))', ["3"]),
    ],
)  # fmt: skip
def test_values(lisp, code, values):
    result = lisp.eval(code)
    assert (result.error, result.values) == (None, values)


@pytest.mark.parametrize(
    ("code", "kind", "backtrace"),
    [
        ("(defun f (x) (/ 1 x))\n(f 0)", "DIVISION-BY-ZERO", ["(F 0)", "line 2: (f 0)"]),
        ('(defun g () (error "no")) (g)', "SIMPLE-ERROR", ["(G)", "line 1: (g)"]),
        ("(break)", "SIMPLE-CONDITION", ["line 1: (break)"]),
        ("(sb-ext:disable-debugger) (abort)", "ABORT", []),
        ("1\n(list 2", "END-OF-FILE", ["line 2: (list 2"]),
    ],
)
def test_errors_never_reach_the_debugger(lisp, code, kind, backtrace):
    result = lisp.eval(code)
    assert (result.error.type, result.error.backtrace, result.state) == (kind, backtrace, "kept")


def test_a_library_loads_without_its_compiler_notes(lisp):
    result = lisp.eval("(asdf:load-system :alexandria) (alexandria:iota 2)", timeout=240)
    assert (result.values, result.stderr) == (["(0 1)"], "")


def test_warnings_are_apart_from_output_and_bounded(lisp):
    result = lisp.eval('(dotimes (i 150) (warn "number ~D" i))')
    assert (result.stdout, result.stderr) == ("", "")
    assert (result.warnings[0], result.warnings[100:]) == ("WARNING: number 0", ["... and 50 more warnings"])


@pytest.mark.parametrize(
    ("code", "status"),
    [
        ('(alien-funcall (extern-alien "abort" (function void)))', "crashed"),
        ("(sb-unix:unix-kill (sb-unix:unix-getpid) 15) (sleep 20)", "crashed"),
        ("(sb-ext:exit :code 1)", "exited"),
    ],
)
def test_a_crash_is_told_from_an_exit(lisp, code, status):
    result = lisp.eval(code)
    assert (result.status, result.stdout) == (status, "")


def test_a_lone_surrogate_becomes_one_replacement_character(lisp):
    result = lisp.eval('(princ (format nil "é~C😀" (code-char #xD800)))')
    assert (result.stdout, result.values) == ("é\ufffd😀", ['"é\ufffd😀"'])


@pytest.mark.parametrize("descriptor", [3, 4])
def test_closing_the_channel_costs_only_the_state(lisp, descriptor):
    results = [lisp.eval(code) for code in (f"(sb-unix:unix-close {descriptor})", "1", "2")]
    assert "lost" in [result.state for result in results]
    assert "timeout" not in [result.status for result in results]
    assert results[-1].values == ["2"]


DIE = "(sb-ext:exit :abort t)"


@pytest.fixture(scope="module")
def protected(backend):
    with Session("lisp", backend=backend, rollback=True) as session:
        yield session


def test_timers_finalizers_and_threads_work_after_a_rollback(protected):
    protected.eval(
        "(defvar *ticks* 0) (defvar *timer* (make-timer (lambda () (incf *ticks*))))"
        "(schedule-timer *timer* 0.05 :repeat-interval 0.05)"
    )
    # The sleep makes the timer overdue in the standby.
    assert protected.eval(f"(sleep 0.2) {DIE}").state == "rolled_back"
    for code in (
        "(loop with before = *ticks* until (> *ticks* before) do (sleep 0.01)) :done",
        "(unschedule-timer *timer*) :done",
        "(let (done) (loop until done do (finalize (list 1) (lambda () (setf done :done))) (gc)) done)",
        "(sb-thread:join-thread (sb-thread:make-thread (lambda () (gc :full t) :done)))",
    ):
        assert protected.eval(code).values == [":DONE"]


def test_the_standby_holds_no_socket_open(protected):
    protected.eval("(require :sb-bsd-sockets)")
    protected.eval("""
        (defun listener
            (&aux (socket (make-instance 'sb-bsd-sockets:inet-socket :type :stream :protocol :tcp)))
          (sb-bsd-sockets:socket-bind socket #(127 0 0 1) 4005)
          (sb-bsd-sockets:socket-listen socket 1)
          socket)
        (defvar *listener* (listener))""")
    again = """(sb-bsd-sockets:socket-close *listener*)
               (loop until (ignore-errors (setf *listener* (listener)))) 1"""
    assert protected.eval(again).values == ["1"]
    assert "sockets are closed" in protected.eval(DIE).reason


def test_a_child_that_is_waited_for_may_be_paused_and_resumed(lisp):
    # The first step is the one that PROCESS-WAIT takes. Here no event is served between the changes.
    result = lisp.eval("""
        (let ((child (sb-ext:run-program "/bin/sh" '("-c" "read line; exit 7") :wait nil :input :stream)))
          (sb-impl::setup-serve-event-pipe child)
          (loop for (signal status) in '((19 :stopped) (18 :running) (19 :stopped) (18 :running))
                do (sb-ext:process-kill child signal)
                   (loop until (eq (sb-ext:process-status child) status) do (sleep 0.01)))
          (close (sb-ext:process-input child))
          (sb-ext:process-exit-code (sb-ext:process-wait child)))""")
    assert (result.values, result.stderr) == (["7"], "")

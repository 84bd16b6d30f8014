;;;; A whole program, as `sbcl --script` runs it, except that its output outlives a kill.

(in-package #:toolkit)

(defun die-of-heap-exhaustion ()
  "Ends with the runtime's own last words, which the manifest's out_of_memory looks for."
  (or-else nil (write-line "Heap exhausted, game over." (svref *streams* 2)))
  (sb-ext:exit :code 1 :abort t))

(defun run-script (file)
  "Never returns."
  (open-standard-streams)
  (sb-sys:enable-interrupt sb-unix:sigint :default)
  (setf sb-ext:*posix-argv* (list "sbcl" "--script" file)
        sb-ext:*invoke-debugger-hook*
        (lambda (condition hook)
          (if (typep condition 'sb-kernel::heap-exhausted-error)
              (die-of-heap-exhaustion)
              (sb-debug::debugger-disabled-hook condition hook))))
  (sb-impl::process-script file))

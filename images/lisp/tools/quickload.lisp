;;;; QL:QUICKLOAD, for code that was written for Quicklisp. It loads what is installed, and downloads nothing.
;;;; The package is made when code first names it, so a session can still load the real Quicklisp instead.

(in-package #:toolkit)

(needs :asdf "reports" "problems" "systems")

(defun quickload (systems &key verbose &allow-other-keys)
  "Loads SYSTEMS, a name or a list of them, and returns the list."
  (let ((systems (uiop:ensure-list systems))
        (*standard-output* (if verbose *standard-output* (make-broadcast-stream))))
    (with-fresh-definitions
      (naming-missing-systems ((mapcar #'asdf:coerce-name systems))
        (mapc #'asdf:load-system systems)))))

(unless (find-package "QL")
  (let* ((package (make-package "QUICKLISP-CLIENT" :nicknames '("QL" "QUICKLISP") :use '()))
         (name (intern "QUICKLOAD" package)))
    (setf (fdefinition name) #'quickload)
    (export name package)))

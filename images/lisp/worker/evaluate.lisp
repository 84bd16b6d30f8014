;;;; The "eval" operation: read a form, evaluate it, and only then read the next.

(in-package #:toolkit)

(defun line-and-column (code position)
  "The line (from 1) and column (from 0) of POSITION."
  (let ((newline (position #\Newline code :end position :from-end t)))
    (values (1+ (count #\Newline code :end position))
            (- position (if newline (1+ newline) 0)))))

(defun whitespacep (char)
  (member char '(#\Space #\Tab #\Newline #\Return #\Page)))

(defun form-start (code position)
  "The first position from POSITION that is neither whitespace nor in a line comment."
  (loop (setf position (or (position-if-not #'whitespacep code :start position) (length code)))
        (if (and (< position (length code)) (char= (char code position) #\;))
            (setf position (or (position #\Newline code :start position) (length code)))
            (return position))))

(defun code-start (code)
  "The position after a shebang line, and after a byte order mark, which the tools meet in files and pasted code."
  (let ((start (if (and (plusp (length code)) (= (char-code (char code 0)) #xFEFF)) 1 0)))
    (if (string= "#!" code :start2 start :end2 (min (length code) (+ start 2)))
        (or (position #\Newline code) (length code))
        start)))

(defun describe-place (code position)
  (let* ((start (form-start code position))
         (end (or (position-if (lambda (char) (member char '(#\Newline #\Return))) code :start start)
                  (length code))))
    (format nil "line ~D: ~A~:[~; ...~]"
            (line-and-column code start) (subseq code start (min end (+ start 100))) (> end (+ start 100)))))

;;; SBCL's own reports of these two name a string stream by its address, which tells the user nothing.

(defvar *source* nil
  "The stream that the user's code is being read from.")

(defmethod report ((condition end-of-file) stream)
  (if (eq (stream-error-stream condition) *source*)
      (write-string "The code ends inside a form: a closing parenthesis or quote is missing." stream)
      (call-next-method)))

(defmethod report ((condition reader-error) stream)
  (if (and (eq (stream-error-stream condition) *source*) (typep condition 'simple-condition))
      (apply #'format stream (simple-condition-format-control condition)
             (simple-condition-format-arguments condition))
      (call-next-method)))

(defun load-asdf-if-named (condition)
  "Lets code say ASDF:LOAD-SYSTEM with no REQUIRE first, while sessions that never do stay small."
  (let ((name (package-error-package condition))
        (retry (find "RETRY" (compute-restarts condition) :key #'restart-name :test #'string=)))
    (when (and retry (member name '("ASDF" "UIOP") :test #'equal) (not (find-package name)))
      (require-quietly "ASDF")
      (invoke-restart retry))))

;; A handler would not do for QL: when a file is loaded, LOAD takes the reader's errors for itself.
(sb-int:encapsulate 'sb-impl::reader-find-package 'toolkit
                    (lambda (find name &rest arguments)
                      (when (and (member name '("QL" "QUICKLISP") :test #'equal) (not (find-package name)))
                        (with-standard-io-syntax (load-tools "quickload")))
                      (apply find name arguments)))

(defun read-form ()
  "The next form of *SOURCE*, or *SOURCE* itself at the end."
  (handler-bind (((and reader-error package-error) #'load-asdf-if-named))
    (read *source* nil *source*)))

(defun map-forms (function code &optional reading-package)
  "Calls FUNCTION on each form of CODE, and returns the last call's values as a list."
  (let ((*source* (make-string-input-stream code))
        (values '()))
    (file-position *source* (code-start code))
    (loop (let* ((position (file-position *source*))
                 (*place* (lambda () (describe-place code position)))
                 (form (if reading-package
                           (let ((*package* reading-package)) (read-form))
                           (read-form))))
            (when (eq form *source*)
              (return values))
            (setf values (multiple-value-list (funcall function form)))))))

(defun package-named (name)
  "The package called NAME, in any letter case, with or without the : or #: of a designator."
  (let ((bare (string-left-trim "#:" name)))
    (or (find-package name)
        (find-package (string-upcase bare))
        (find-if (lambda (package)
                   (member bare (cons (package-name package) (package-nicknames package)) :test #'string-equal))
                 (list-all-packages))
        (refuse "There is no package named ~A." name))))

(defun call-in-package (name function)
  (setf *package* (usable-package))
  (if name
      (let ((*package* (package-named name))) (funcall function))
      (funcall function)))

(defmacro with-package ((name) &body body)
  "Runs BODY in the package called NAME. With NIL it runs in the session's package, and may change that."
  `(call-in-package ,name (lambda () ,@body)))

(defun reading-package ()
  "No code can be read in KEYWORD, where every name would be a keyword."
  (and (eq *package* (load-time-value (find-package "KEYWORD"))) (find-package "COMMON-LISP-USER")))

(defun evaluate (code)
  (map-forms #'sb-impl::interactive-eval code (reading-package)))

(defun milliseconds ()
  ;; GET-INTERNAL-REAL-TIME only moves with the kernel's tick. Clock 1 is CLOCK_MONOTONIC.
  (multiple-value-bind (seconds nanoseconds) (sb-unix::clock-gettime 1)
    (+ (* seconds 1000) (/ nanoseconds 1000000))))

(defun call-timed (function)
  "FUNCTION's value, and a plist of what it cost."
  (flet ((counters ()
           (let ((unit (/ 1000 internal-time-units-per-second)))
             (list (milliseconds) (* (get-internal-run-time) unit) (* sb-ext:*gc-run-time* unit)
                   ;; Small allocations are counted only when their region closes.
                   (progn (sb-vm::close-thread-alloc-region) (sb-ext:get-bytes-consed))))))
    (let* ((before (counters))
           (value (funcall function)))
      (values value (mapcan #'list '(:real-ms :run-ms :gc-ms :bytes-consed) (mapcar #'- (counters) before))))))

(define-operation "eval" (code package timed host)
  (with-package (package)
    (flet ((run () (if host (evaluate-for-host host code #'evaluate) (list :values (evaluate code)))))
      (multiple-value-bind (reply timing) (if timed (call-timed #'run) (run))
        (list :value (getf reply :value) :values (print-values (getf reply :values)) :data timing)))))

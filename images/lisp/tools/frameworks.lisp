;;;; Counting what test frameworks check. Each is watched through one or two of its own functions. A watcher holds
;;;; on to its tally, so that a check in another thread counts too.

(in-package #:toolkit)

(needs :asdf "reports")

(defstruct tally
  (passed 0) (skipped 0) (failures '()) (lock (sb-thread:make-mutex)))

(defun count-check (tally outcome &optional test reason)
  "OUTCOME is :PASSED, :SKIPPED or :FAILED. TEST and REASON describe a failure."
  (flet ((one-line (text)
           (let ((*max-output* (min *max-output* 1000)))
             (say "~{~A~^ ~}" (remove "" (uiop:split-string (say "~A" text) :separator '(#\Newline #\Space))
                                      :test #'string=)))))
    (sb-thread:with-recursive-lock ((tally-lock tally))
      (ecase outcome
        (:passed (incf (tally-passed tally)))
        (:skipped (incf (tally-skipped tally)))
        (:failed (push (list :test (one-line test) :reason (or-else "It failed." (one-line reason)))
                       (tally-failures tally)))))))

(defun symbol-in (package name)
  (and (find-package package) (find-symbol name package)))

(defun instance-p (object package class)
  (typep object (symbol-in package class)))

(defun slot-named (object name)
  "The value of OBJECT's slot called NAME, in whichever package, or NIL."
  (let ((slot (find name (mapcar #'sb-mop:slot-definition-name (sb-mop:class-slots (class-of object)))
                    :test #'string=)))
    (and slot (slot-boundp object slot) (slot-value object slot))))

;;; FiveAM

(defun fiveam (name &rest arguments)
  (apply (symbol-in "IT.BESE.FIVEAM" name) arguments))

(defvar *inside-run* nil)

(defun watch-fiveam (tally run &rest arguments)
  ;; A test may itself run tests that are meant to fail.
  (let ((results (let ((*inside-run* t)) (apply run arguments))))
    (unless *inside-run*
      (dolist (result (reverse results))
        (cond ((fiveam "TEST-FAILURE-P" result)
               (count-check tally :failed (fiveam "NAME" (fiveam "TEST-CASE" result))
                            (or (fiveam "REASON" result) "It failed.")))
              (t (count-check tally (if (fiveam "TEST-SKIPPED-P" result) :skipped :passed))))))
    results))

;;; RT

(defun watch-rt-entries (tally do-entries stream)
  (declare (ignore tally stream)) ; the stream would get the name of every test that passes
  (funcall do-entries (make-broadcast-stream)))

(defun watch-rt-entry (tally package do-entry entry &rest arguments)
  (declare (ignore arguments))
  (let* ((name (uiop:symbol-call package "NAME" entry))
         (passed nil)
         (report (with-text (stream 2000) (setf passed (funcall do-entry entry stream)))))
    (cond (passed (count-check tally :passed))
          ((member name (symbol-value (symbol-in package "*EXPECTED-FAILURES*")) :test #'equal)
           (count-check tally :skipped))
          (t (count-check tally :failed name (text-string report))))
    passed))

;;; Rove records each assertion, and then each test as a whole.

(defun watch-rove (tally record stats result)
  (flet ((is (class) (instance-p result "ROVE/CORE/RESULT" class)))
    (cond ((is "PASSED-ASSERTION") (count-check tally :passed))
          ((is "PENDING-ASSERTION") (count-check tally :skipped))
          ((is "FAILED-ASSERTION")
           (count-check tally :failed (say "~{~A~^ > ~}" (or (remove nil (slot-named result "LABELS")) '("rove")))
                        (say "~A~@[ ~A~]" (or-else "" (uiop:symbol-call "ROVE/CORE/RESULT" "ASSERTION-DESCRIPTION" result))
                             (slot-named result "REASON"))))
          ((and (is "FAILED") (not (slot-named result "FAILED")))
           (count-check tally :failed (slot-named result "NAME") "It did not run the checks that it planned."))))
  (funcall record stats result))

;;; Parachute ends a run by summarizing a tree of results.

(defun watch-parachute (tally summarize report)
  (let ((seen (make-hash-table :test 'eq)))
    (labels ((text (result style)
               (or-else "It failed." (uiop:symbol-call "PARACHUTE" "FORMAT-RESULT" result style)))
             (failed-p (result)
               (eq (slot-named result "STATUS") :failed))
             ;; A check inside SKIP never runs, and yet can end up marked as passed. FORCED is what SKIP meant.
             (visit (result test forced)
               (unless (shiftf (gethash result seen) t)
                 (let ((test (if (instance-p result "PARACHUTE" "TEST-RESULT") (text result :oneline) test))
                       (children (slot-named result "RESULTS")))
                   (map nil (lambda (child) (visit child test (or forced (slot-named result "CHILD-STATUS")))) children)
                   (cond ((or (failed-p result) (eq forced :failed))
                          ;; A test can fail with no failed check, as by an error or at its time limit.
                          (unless (some #'failed-p children)
                            (count-check tally :failed test (text result :extensive))))
                         ((or (eq forced :skipped) (not (eq (slot-named result "STATUS") :passed)))
                          (when (zerop (length children))
                            (count-check tally :skipped)))
                         ((not children) (count-check tally :passed)))))))
      (visit report "parachute" nil)))
  (funcall summarize report))

;;; Prove

(defun count-short-plan (tally name plan reports)
  "Prove only remarks on a plan that was not met, and calls the run a success."
  (let ((ran (count-if (lambda (report) (instance-p report "PROVE.REPORT" "TEST-REPORT")) reports)))
    (when (and (integerp plan) (< ran plan))
      (count-check tally :failed name (say "It planned ~D check~:P, and ran ~D." plan ran)))))

(defun watch-prove-report (tally add-report report suite)
  (flet ((is (class) (instance-p report "PROVE.REPORT" class)))
    (let ((name (or (slot-named report "DESCRIPTION") (say "~S" (slot-named report "GOT-FORM")))))
      (cond ((is "SKIPPED-TEST-REPORT") (count-check tally :skipped))
            ((is "PASSED-TEST-REPORT") (count-check tally :passed))
            ((is "ERROR-TEST-REPORT") (count-check tally :failed name (slot-named report "GOT")))
            ((is "FAILED-TEST-REPORT")
             (count-check tally :failed name (say "It gave ~S, and ~S was ~:[~;not ~]expected." (slot-named report "GOT")
                                                  (slot-named report "EXPECTED") (slot-named report "NOTP"))))
            ((is "COMPOSED-TEST-REPORT")
             (count-short-plan tally name (slot-named report "PLAN") (slot-named report "CHILDREN"))))))
  (funcall add-report report suite))

(defun watch-prove-finalize (tally finalize &optional (suite (uiop:symbol-call "PROVE.SUITE" "CURRENT-SUITE")))
  (count-short-plan tally (package-name *package*) (slot-named suite "PLAN") (slot-named suite "REPORTS"))
  (funcall finalize suite))

(defun watch-prove-files (tally run &rest arguments)
  (multiple-value-bind (ok passed failed) (apply run arguments)
    (when (and failed (null (tally-failures tally)))
      (count-check tally :failed (first failed) "It did not reach (finalize)."))
    (values ok passed failed)))

;;; Watching

(defparameter *watchers*
  '(("IT.BESE.FIVEAM" "RUN" watch-fiveam)
    ("SB-RT" "DO-ENTRIES" watch-rt-entries) ("SB-RT" "DO-ENTRY" watch-rt-entry "SB-RT")
    ("REGRESSION-TEST" "DO-ENTRIES" watch-rt-entries)
    ("REGRESSION-TEST" "DO-ENTRY" watch-rt-entry "REGRESSION-TEST")
    ("ROVE/CORE/STATS" "RECORD" watch-rove)
    ("PARACHUTE" "SUMMARIZE" watch-parachute)
    ("PROVE.SUITE" "ADD-REPORT" watch-prove-report) ("PROVE.SUITE" "FINALIZE" watch-prove-finalize)
    ("PROVE.ASDF" "RUN-TEST-SYSTEM" watch-prove-files) ("PROVE.ASDF" "RUN" watch-prove-files))
  "A framework's package, its function, and ours. Ours is given the tally, the rest of the row, that function and
its arguments.")

(defun start-watching (tally)
  "Watches each loaded framework that is not yet watched, and returns the functions that it wrapped."
  (loop for (package name watcher . extra) in *watchers*
        for symbol = (symbol-in package name)
        when (and symbol (fboundp symbol) (not (sb-int:encapsulated-p symbol 'testing)))
          do (let ((watcher watcher) (extra extra))
               (sb-int:encapsulate symbol 'testing
                                   (lambda (&rest arguments) (apply watcher tally (append extra arguments)))))
          and collect symbol))

(defun stop-watching (symbols)
  (dolist (symbol symbols)
    (sb-int:unencapsulate symbol 'testing)))

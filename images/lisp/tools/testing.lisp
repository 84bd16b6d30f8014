;;;; Running tests for a verdict. ASDF:TEST-SYSTEM returns true whatever the tests say, so we watch the test
;;;; frameworks themselves: FiveAM and RT. Where neither reports a check, the verdict is never "passed".

(in-package #:toolkit)

(needs :asdf "reports" "problems" "systems")

(defstruct tally
  (passed 0) (skipped 0) (failures '()))

(defvar *tally*)

(defun add-failure (test reason)
  (push (list :test (say "~A" test)
              :reason (let ((*max-output* (min *max-output* 1000)))
                        (say "~{~A~^ ~}" (remove "" (mapcar (lambda (line) (string-trim " " line))
                                                            (uiop:split-string (say "~A" reason) :separator '(#\Newline)))
                                                 :test #'string=))))
        (tally-failures *tally*)))

(defun call-watching (name wrapper function)
  "Calls FUNCTION with WRAPPER around the function NAME, if there is one."
  (cond ((and name (fboundp name) (not (sb-int:encapsulated-p name 'testing)))
         (sb-int:encapsulate name 'testing wrapper)
         (unwind-protect (funcall function)
           (sb-int:unencapsulate name 'testing)))
        (t (funcall function))))

(defun symbol-in (package name)
  (and (find-package package) (find-symbol name package)))

;;; FiveAM

(defun fiveam (name &rest arguments)
  (apply (symbol-in "IT.BESE.FIVEAM" name) arguments))

(defvar *inside-run* nil)

(defun watch-fiveam-run (run &rest arguments)
  ;; A test may itself run tests that are meant to fail.
  (let ((results (let ((*inside-run* t)) (apply run arguments))))
    (unless (or *inside-run* (not (boundp '*tally*)))
      (dolist (result (reverse results))
        (cond ((fiveam "TEST-FAILURE-P" result)
               (add-failure (fiveam "NAME" (fiveam "TEST-CASE" result)) (or (fiveam "REASON" result) "It failed.")))
              ((fiveam "TEST-SKIPPED-P" result) (incf (tally-skipped *tally*)))
              (t (incf (tally-passed *tally*))))))
    results))

(defun run-fiveam (name)
  "Runs the suites and tests called NAME, in whichever package, or all of them."
  (let* ((known (and (find-package "IT.BESE.FIVEAM") (fiveam "TEST-NAMES")))
         (chosen (cond ((null name) known)
                       ((find #\: name :start (min 1 (length name))) (intersection (list (symbol-named name)) known))
                       (t (remove (string-left-trim ":" name) known :test-not #'string-equal)))))
    (cond ((and name (null chosen)) (refuse "There is no FiveAM suite or test named ~A." name))
          (name (fiveam "RUN" chosen))
          ;; FiveAM runs a test once in a run, even if it is also in a suite that is named.
          (known (fiveam "RUN" (remove-if-not (lambda (name)
                                                (typep (fiveam "GET-TEST" name) (symbol-in "IT.BESE.FIVEAM" "TEST-CASE")))
                                              known))))))

;;; RT

(defun rt-watcher (package)
  (lambda (do-entry entry &rest arguments)
    (declare (ignore arguments))
    (let* ((name (uiop:symbol-call package "NAME" entry))
           (passed nil)
           (report (with-text (stream 2000) (setf passed (funcall do-entry entry stream)))))
      (cond (passed (incf (tally-passed *tally*)))
            ((member name (symbol-value (symbol-in package "*EXPECTED-FAILURES*")) :test #'equal)
             (incf (tally-skipped *tally*)))
            (t (add-failure name (text-string report))))
      passed)))

(defun call-watching-rt (package function)
  (call-watching (symbol-in package "DO-ENTRIES")
                 (lambda (do-entries stream)
                   (declare (ignore stream)) ; it would get the name of every test that passes
                   (funcall do-entries (make-broadcast-stream)))
                 (lambda () (call-watching (symbol-in package "DO-ENTRY") (rt-watcher package) function))))

;;; The verdict

(defun call-watching-frameworks (function)
  (let ((dribble (symbol-in "IT.BESE.FIVEAM" "*TEST-DRIBBLE*"))
        (rt (or (find-package "SB-RT") (find-package "REGRESSION-TEST"))))
    (progv (and dribble (list dribble)) (list (make-broadcast-stream))
      (call-watching (symbol-in "IT.BESE.FIVEAM" "RUN") #'watch-fiveam-run
                     (lambda () (if rt (call-watching-rt rt function) (funcall function)))))))

(defun checks-seen ()
  (+ (tally-passed *tally*) (tally-skipped *tally*) (length (tally-failures *tally*))))

(defun companion (system)
  "The system that by its name holds SYSTEM's tests."
  (loop for suffix in '("/tests" "/test" "-tests" "-test")
          thereis (or-else nil (asdf:find-system (concatenate 'string (asdf:component-name system) suffix) nil))))

(defun test-system (system test)
  (let ((companion (companion system))
        (*around-tests* #'call-watching-frameworks))
    (cond (test (asdf:load-system system)
                (when companion (asdf:load-system companion))
                (call-watching-frameworks (lambda () (run-fiveam test))))
          (t (asdf:test-system system)
             (when (and companion (zerop (checks-seen)))
               (asdf:test-system companion))))))

(define-operation "testing/run" (system test)
  (let* ((*problems* '())
         (*tally* (make-tally))
         (path nil)
         (finished (build-noting-problems
                    (lambda ()
                      (if system
                          (let* ((found (system-named system))
                                 (file (asdf:system-source-file found)))
                            (setf path (and file (list :path (native file))))
                            (test-system found test))
                          (call-watching-frameworks (lambda () (run-fiveam test)))))))
         (failures (reverse (tally-failures *tally*))))
    (list :data (list* :passed (tally-passed *tally*) :skipped (tally-skipped *tally*)
                      :total-failures (length failures) :failures (at-most +most-problems+ failures)
                      :run (list* :ok (if finished t :false) :count 0 (problem-fields))
                       path))))

;;;; Running tests for a verdict. ASDF:TEST-SYSTEM returns true whatever the tests say, so we watch the test
;;;; frameworks themselves. Where none reports a check, the verdict is never "passed".

(in-package #:toolkit)

(needs :asdf "reports" "problems" "systems" "frameworks")

(defvar *tally*)

(defun call-watching-frameworks (function)
  (let* ((dribble (symbol-in "IT.BESE.FIVEAM" "*TEST-DRIBBLE*"))
         (watched (start-watching *tally*))
         ;; A TEST-OP may itself load the framework.
         (*after-perform* (lambda () (setf watched (append (start-watching *tally*) watched)))))
    (unwind-protect (progv (and dribble (list dribble)) (list (make-broadcast-stream))
                      (funcall function))
      (stop-watching watched))))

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

(defun checks-seen ()
  (+ (tally-passed *tally*) (tally-skipped *tally*) (length (tally-failures *tally*))))

(defun companion (system)
  "The name of the system that by its name holds SYSTEM's tests."
  (loop for suffix in '("/tests" "/test" "-tests" "-test")
        for name = (concatenate 'string (asdf:component-name system) suffix)
        when (handler-case (asdf:find-system name nil)
               (asdf:missing-component () t)
               (error () nil))
          return name))

(defun test-system (system test)
  (let ((companion (companion system))
        (*around-tests* #'call-watching-frameworks))
    (naming-missing-systems ((remove nil (list (asdf:component-name system) companion)))
      (cond (test (asdf:load-system system)
                  (when companion (asdf:load-system companion))
                  (call-watching-frameworks (lambda () (run-fiveam test))))
            (t (asdf:test-system system)
               (when (and companion (zerop (checks-seen)))
                 (asdf:test-system companion)))))))

(define-operation "testing/run" (system test)
  (let* ((*problems* '())
         (*tally* (make-tally))
         (tested nil)
         (finished (build-noting-problems
                    (lambda ()
                      (if system
                          (let ((found (naming-missing-systems ('()) (system-named system))))
                            (setf tested (native (asdf:system-source-file found)))
                            (test-system found test))
                          (call-watching-frameworks (lambda () (run-fiveam test)))))))
         (failures (reverse (tally-failures *tally*))))
    (list :data (list :passed (tally-passed *tally*) :skipped (tally-skipped *tally*) :path tested
                      :total-failures (length failures) :failures (at-most +most-problems+ failures)
                      :run (list* :ok (if finished t :false) :count 0 (problem-fields))))))

;;;; Interrupts. SIGINT only says "look at descriptor 5"; the id found there decides, so a late one does nothing.
;;;; The stop is a THROW, which no handler can catch.

(in-package #:toolkit)

(defconstant +interrupts+ 5)

(defvar *running-id* nil
  "The request that may be stopped now. Bound in the main thread alone.")

(defvar *stopped-id* nil
  "The last request that the supervisor asked to stop.")

(defvar *partial-id* 0)

(defun read-interrupts ()
  (loop for octet = (and (sb-unix:unix-simple-poll +interrupts+ :input 0) (read-octet +interrupts+))
        while octet
        do (let ((digit (digit-char-p (code-char octet))))
             (cond (digit (setf *partial-id* (+ (* *partial-id* 10) digit)))
                   ((plusp *partial-id*) (setf *stopped-id* (shiftf *partial-id* 0)))))))

(defun stop-if-asked ()
  (when (and *running-id* (eql *running-id* *stopped-id*))
    ;; With signals let through again, the next interrupt can stop a cleanup form that loops.
    (sb-sys:with-interrupts (throw 'reply nil))))

(defun listen-for-interrupts ()
  (sb-sys:enable-interrupt
   sb-unix:sigint
   (lambda (&rest details)
     (declare (ignore details))
     (sb-thread:interrupt-thread (sb-thread:main-thread) (lambda () (read-interrupts) (stop-if-asked))))))

(defmacro interruptibly ((id) &body body)
  "BODY's value, or what was thrown to REPLY: NIL for an interrupt."
  `(catch 'reply
     (let ((*running-id* ,id))
       (stop-if-asked)
       ,@body)))

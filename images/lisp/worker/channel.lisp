;;;; The worker protocol's requests and replies. Their streams are private, so user code cannot close or rebind them.

(in-package #:toolkit)

(defconstant +requests+ 3)
(defconstant +replies+ 4)

(defvar *requests*)
(defvar *replies*)

(defun exit-if-channel-failed (condition)
  "The supervisor has gone, or the user's code has closed one of our descriptors."
  (when (member (stream-error-stream condition) (list *requests* *replies*))
    (libc "_exit" 0)))

(defmacro with-whole-message (&body body)
  "Runs BODY so that none of the user's timers can unwind it out of half a message."
  `(let ((sb-unix::*on-dangerous-wait* nil))
     (sb-sys:without-interrupts ,@body)))

(defun read-request ()
  ;; A stream would wait for ever on a descriptor that the user's code has closed. The 1 is F_GETFD.
  (when (minusp (libc "fcntl" +requests+ 1))
    (libc "_exit" 0))
  (handler-bind ((stream-error #'exit-if-channel-failed))
    (peek-char nil *requests*)
    (with-whole-message
      (prog1 (read-json *requests*) (read-char *requests*)))))

(defun write-reply (id reply)
  "Sends the plist REPLY as the answer to request ID."
  (handler-bind ((stream-error #'exit-if-channel-failed))
    (with-whole-message
      (terpri *replies*)
      (write-json id *replies*)
      (write-char #\Space *replies*)
      (write-json-object reply *replies*)
      (terpri *replies*)
      (finish-output *replies*))))

(defun open-channel ()
  "Opens the streams, and tells the supervisor that we take requests."
  (setf *requests* (sb-sys:make-fd-stream +requests+ :input t :external-format :latin-1 :input-buffer-p t)
        *replies* (sb-sys:make-fd-stream +replies+ :output t :external-format *utf-8*))
  (write-reply 0 (list :version (concatenate 'string "SBCL " (lisp-implementation-version)))))

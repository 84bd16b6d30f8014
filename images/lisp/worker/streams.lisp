;;;; The standard streams. Whatever one evaluation does to them, the next finds them as new.

(in-package #:toolkit)

(defun send (stream bytes start end)
  (let ((errno (write-octets (sb-sys:fd-stream-fd stream) bytes start end)))
    (when errno
      (error 'sb-int:simple-stream-error :stream stream :format-control "Cannot write to ~S: ~A"
                                         :format-arguments (list stream (sb-int:strerror errno))))))

(defun send-encoded (stream string start end)
  "Bypasses the stream's buffer, with which an interrupt or a second thread makes text come out twice."
  (loop for from from start below end by 8192
        for octets = (sb-ext:string-to-octets string :start from :end (min end (+ from 8192)) :external-format *utf-8*)
        do (send stream octets 0 (length octets))))

(defun write-through (stream string start end)
  "Writes at once, so that output outlives a kill."
  (declare (type sb-sys:fd-stream stream) (type string string))
  (force-output stream) ; bytes from WRITE-SEQUENCE come first
  (sb-kernel:with-array-data ((string string) (start (or start 0)) (end end) :check-fill-pointer t)
    (macrolet ((write-with (sender)
                 `(progn (,sender stream string start end)
                         (locally (declare (optimize speed (space 0)))
                           (position #\Newline string :start start :end end :from-end t)))))
      (let ((newline (etypecase string
                       (simple-base-string (write-with send)) ; ASCII, a byte a character
                       ((simple-array character (*)) (write-with send-encoded)))))
        (setf (sb-impl::fd-stream-output-column stream)
              (if newline
                  (- end newline 1)
                  (+ (or (sb-impl::fd-stream-output-column stream) 0) (- end start))))))))

(defun write-character-through (stream char)
  (let ((string (make-string 1 :initial-element char)))
    (declare (dynamic-extent string))
    (write-through stream string 0 1)
    char))

(defun unbuffer (stream)
  (setf (sb-impl::ansi-stream-sout stream) #'write-through
        ;; The slot was renamed in SBCL 2.3.
        (#.(or (find-symbol "ANSI-STREAM-COUT" "SB-IMPL") (find-symbol "ANSI-STREAM-OUT" "SB-IMPL")) stream)
        #'write-character-through)
  stream)

(defun open-standard-stream (descriptor)
  (let ((stream (sb-sys:make-fd-stream
                 descriptor
                 :name (svref #("standard input" "standard output" "standard error") descriptor)
                 :input (zerop descriptor) :output (plusp descriptor)
                 :buffering (if (zerop descriptor) :full :none)
                 :element-type :default
                 :external-format *utf-8*)))
    (if (zerop descriptor) stream (unbuffer stream))))

(defvar *streams* (vector nil nil nil)
  "Our streams on descriptors 0, 1 and 2.")

(defvar *spare-descriptors* (vector nil nil nil)
  "Copies of those descriptors, to bring back one that user code closes.")

(defun open-standard-streams ()
  (dotimes (descriptor 3)
    (setf (svref *streams* descriptor) (open-standard-stream descriptor)))
  (point-variables-at-streams))

(defun keep-spare-descriptors ()
  (dotimes (descriptor 3)
    (setf (svref *spare-descriptors* descriptor) (libc "fcntl" descriptor +f-dupfd-cloexec+ 10))))

(defun point-variables-at-streams ()
  (setf sb-sys:*stdin* (svref *streams* 0)
        sb-sys:*stdout* (svref *streams* 1)
        sb-sys:*stderr* (svref *streams* 2)
        sb-sys:*tty* (make-two-way-stream sb-sys:*stdin* sb-sys:*stdout*)
        *standard-input* (make-synonym-stream 'sb-sys:*stdin*)
        *standard-output* (make-synonym-stream 'sb-sys:*stdout*)
        *error-output* (make-synonym-stream 'sb-sys:*stderr*)
        *trace-output* *standard-output*
        *terminal-io* (make-synonym-stream 'sb-sys:*tty*)
        *query-io* (make-synonym-stream '*terminal-io*)
        *debug-io* *query-io*))

(defun renew-standard-streams ()
  (dotimes (descriptor 3)
    (let ((stream (svref *streams* descriptor)))
      (when (or (not (open-stream-p stream)) (minusp (libc "fcntl" descriptor +f-getfd+ 0)))
        (libc "dup2" (svref *spare-descriptors* descriptor) descriptor)
        (setf stream (setf (svref *streams* descriptor) (open-standard-stream descriptor))))
      (if (zerop descriptor)
          (file-position stream 0)      ; drops buffered input, where CLEAR-INPUT would read the new input away
          (setf (sb-impl::fd-stream-output-column stream) 0))))
  (point-variables-at-streams))

(defun flush-standard-streams ()
  "Sends what bypassed WRITE-THROUGH: byte vectors, and the C library's own buffers."
  (loop for descriptor from 1 to 2
        do (or-else nil (force-output (svref *streams* descriptor))))
  (libc "fflush" 0))

(defun hide-crash-backtrace ()
  "When the runtime gives up, it prints a raw backtrace to C's stdout and exits. That is not the user's output."
  (flet ((address (name) (sb-sys:find-dynamic-foreign-symbol-address name)))
    (macrolet ((call (name &rest words)
                 `(sb-alien:alien-funcall
                   (sb-alien:sap-alien (sb-sys:int-sap (address ,name))
                                       (function sb-alien:void ,@(mapcar (constantly 'sb-alien:unsigned-long) words)))
                   ,@words)))
      (cond ((address "set_lossage_handler")
             ;; Any function that returns will do: the runtime then exits with status 1.
             (call "set_lossage_handler" (address "getpid")))
            ((address "__fpurge")
             ;; An older SBCL: give the backtrace a buffer to land in, and empty that at exit.
             (let ((stdout (sb-alien:extern-alien "stdout" sb-alien:unsigned-long))
                   (size 65536))
               (call "setvbuf" stdout (sb-sys:sap-int (sb-alien:alien-sap (sb-alien:make-alien char size))) 0 size)
               (call "__cxa_atexit" (address "__fpurge") stdout 0))))))
  (pushnew 'flush-standard-streams sb-ext:*exit-hooks*))

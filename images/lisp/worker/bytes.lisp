;;;; Bytes to and from descriptors, with no stream in between that user code could close or rebind.

(in-package #:toolkit)

(deftype octets () '(simple-array (unsigned-byte 8) (*)))
(deftype index () '(mod #.array-dimension-limit))

(defvar *utf-8* '(:utf-8 :replacement #\Replacement_Character))

(defun read-octet (descriptor)
  "Waits for one byte, and returns it, or NIL at the end."
  (sb-alien:with-alien ((octet (sb-alien:unsigned 8)))
    (loop (multiple-value-bind (count errno) (sb-unix:unix-read descriptor (sb-alien:alien-sap (sb-alien:addr octet)) 1)
            (unless (and (null count) (eql errno sb-unix:eintr))
              (return (and (eql count 1) octet)))))))

(defun write-octets (descriptor octets start end)
  "Writes all of OCTETS, or of a base string, from START to END. Returns NIL, or the errno that stopped it."
  (declare (type (or octets simple-base-string) octets) (type index start end))
  (loop while (< start end)
        do (multiple-value-bind (count errno)
               (sb-sys:with-pinned-objects (octets)
                 (sb-unix:unix-write descriptor (sb-sys:vector-sap octets) start (- end start)))
             (cond (count (incf start count))
                   ((eql errno sb-unix:ewouldblock) (sb-unix:unix-simple-poll descriptor :output -1))
                   ((/= errno sb-unix:eintr) (return errno))))))

(defconstant +f-getfd+ 1)
(defconstant +f-setfd+ 2)
(defconstant +f-dupfd-cloexec+ 1030)

(defmacro libc (name &rest words)
  "Calls the C function NAME, which takes integers and returns an int."
  `(sb-alien:alien-funcall
    (sb-alien:extern-alien ,name (function sb-alien:int ,@(mapcar (constantly 'sb-alien:long) words)))
    ,@words))

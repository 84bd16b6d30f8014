;;;; JSON, as far as the protocol needs it.
;;;;
;;;; Read:    an object is an alist with string keys, an array a list, and both false and null are NIL.
;;;; Written: an object is a plist (:MAX-OUTPUT is "max_output"; a key whose value is NIL is left out), an array is a
;;;;          vector, and T and :FALSE are the booleans.

(in-package #:toolkit)

;;; Reading. The supervisor sends well-formed ASCII.

(defun read-json-escape (stream)
  (let ((char (read-char stream)))
    (case char
      (#\n #\Newline) (#\t #\Tab) (#\r #\Return) (#\b #\Backspace) (#\f #\Page)
      (#\u (let ((digits (make-string 4)))
             (read-sequence digits stream)
             (code-char (parse-integer digits :radix 16))))
      (t char))))

(defun read-json-string (stream)
  "Reads past the closing quote. The result takes one byte a character if it is all ASCII."
  (sb-impl::%with-output-to-string (string)
    (loop with high = nil               ; This holds the first half of a surrogate pair.
          for next = (read-char stream)
          for char = (case next (#\" nil) (#\\ (read-json-escape stream)) (t next))
          for code = (if char (char-code char) 0)
          do (cond ((and high (<= #xDC00 code #xDFFF))
                    (write-char (code-char (+ #x10000 (ash (- (shiftf high nil) #xD800) 10) (- code #xDC00))) string))
                   (t (when high (write-char (code-char (shiftf high nil)) string))
                      (cond ((<= #xD800 code #xDBFF) (setf high code))
                            (char (write-char char string)))))
          while char)))

(defun read-json-atom (first stream)
  "Reads the rest of a number, true, false or null. A fraction becomes a ratio."
  (let ((text (coerce (cons first (loop until (find (peek-char nil stream) ",]} ") collect (read-char stream)))
                      'string)))
    (cond ((alpha-char-p first) (char= first #\t))
          ((every #'digit-char-p text) (parse-integer text))
          (t (with-standard-io-syntax
               (let ((*read-default-float-format* 'double-float))
                 (rationalize (read-from-string text))))))))

(defun read-json (stream)
  "Reads a value. At the end of an array or an object it returns :END."
  (let ((char (read-char stream)))
    (case char
      ((#\Space #\, #\:) (read-json stream))
      ((#\] #\}) :end)
      (#\{ (loop for key = (read-json stream) until (eq key :end) collect (cons key (read-json stream))))
      (#\[ (loop for item = (read-json stream) until (eq item :end) collect item))
      (#\" (read-json-string stream))
      (t (read-json-atom char stream)))))

(defun field (object key)
  (cdr (assoc key object :test #'equal)))

;;; Writing.

(defvar *json-escapes*
  (coerce (loop for code below 128
                collect (case code (10 "\\n") (34 "\\\"") (92 "\\\\") (t (format nil "\\u~4,'0X" code))))
          'vector))

(defun write-json-string (string stream)
  (write-char #\" stream)
  (loop with start = 0
        for index from 0
        for char across (the string string)
        when (or (char< char #\Space) (char= char #\") (char= char #\\))
          do (write-string string stream :start (shiftf start (1+ index)) :end index)
             (write-string (svref *json-escapes* (char-code char)) stream)
        finally (write-string string stream :start start))
  (write-char #\" stream))

(defun write-json-object (plist stream)
  (write-char #\{ stream)
  (loop with first = t
        for (key value) on plist by #'cddr
        when value
          do (unless (shiftf first nil) (write-char #\, stream))
             (write-json-string (nsubstitute #\_ #\- (map 'string #'char-downcase (symbol-name key))) stream)
             (write-char #\: stream)
             (write-json value stream))
  (write-char #\} stream))

(defun write-json (value stream)
  (etypecase value
    (string (write-json-string value stream))
    (integer (sb-impl::%output-integer-in-base value 10 stream))
    (real (write-json (round (* (rational value) 1000000)) stream) (write-string "e-6" stream))
    (null (write-string "null" stream))
    ((eql t) (write-string "true" stream))
    ((eql :false) (write-string "false" stream))
    (cons (write-json-object value stream))
    (vector (write-char #\[ stream)
            (dotimes (i (length value))
              (when (plusp i) (write-char #\, stream))
              (write-json (aref value i) stream))
            (write-char #\] stream))))

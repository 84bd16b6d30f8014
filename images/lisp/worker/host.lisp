;;;; What an evaluation shares with the host: inputs, its value as data, and the package TOOLS.

(in-package #:toolkit)

(defconstant +calls+ 7)
(defconstant +answers+ 8)

(defvar *has-tools* nil
  "Whether those two descriptors are ours.")

(defvar *offered* #())
(defvar *calling-request* 0)
(defvar *calling-process* 0)
(defvar *call-count* 0)
(defvar *call-lock* (sb-thread:make-mutex :name "tool calls"))

(define-condition tool-error (simple-error) ()
  (:documentation "A tool failed, or could not be called."))

(defun tool-error (control &rest arguments)
  (error 'tool-error :format-control control :format-arguments arguments))

(defun lisp-name (name)
  (substitute #\- #\_ (string-upcase name)))

(defun await-answer (tag)
  "The rest of the line that starts with TAG. Any other line answers a call that was given up."
  (let ((chunk (make-string 16384 :element-type 'base-char))
        (pieces '()))
    (loop (multiple-value-bind (count errno)
              (sb-sys:with-pinned-objects (chunk) (sb-unix:unix-read +answers+ (sb-sys:vector-sap chunk) (length chunk)))
            (unless (if count (plusp count) (eql errno sb-unix:eintr))
              (tool-error "The pipe to the host has been closed."))
            (loop for start = 0 then (1+ end)
                  for end = (position #\Newline chunk :start start :end (or count 0))
                  do (push (subseq chunk start (or end count 0)) pieces)
                  while end
                  do (let ((line (apply #'concatenate 'simple-base-string (nreverse (shiftf pieces '())))))
                       ;; A line without its tab was cut short.
                       (when (and (starts-with-p tag line) (char= (char line (1- (length line))) #\Tab))
                         (return-from await-answer (subseq line (length tag) (1- (length line)))))))))))

(defun exchange (name text)
  "Threads take turns, so whoever reads an answer is the one that waits for it."
  (sb-thread:with-recursive-lock (*call-lock*)
    (let* ((tag (format nil "~D.~D " *calling-request* (incf *call-count*)))
           (line (concatenate 'simple-base-string '(#\Newline) tag name " " text '(#\Tab #\Newline))))
      (write-octets +calls+ line 0 (length line))
      (await-answer tag))))

(defun arguments-text (name arguments)
  "Arguments are positional up to the first keyword, other than :NULL, and named from there on."
  (let* ((named (member-if (lambda (argument) (and (keywordp argument) (not (eq argument :null)))) arguments))
         (pairs (loop for (key value) on named by #'cddr collect (list key value))))
    (when (oddp (length named))
      (tool-error "~A was not called: a keyword lacks its value." name))
    (handler-case (data-text (vector (coerce (ldiff arguments named) 'vector) (table-of pairs)) 2)
      (data-error (problem)
        (tool-error "~A was not called: what it was given cannot be passed as data, because ~A." name problem)))))

(defun call-tool (name arguments)
  (unless (= (libc "getpid") *calling-process*)
    (tool-error "Tools cannot be called from a child process. Call them in the process that started it."))
  (let* ((answer (exchange name (arguments-text name arguments)))
         (value (parse-data answer 2)))
    ;; The interrupt is on its way, and the code must not take this for the tool's own error.
    (when (and (char= (char answer 0) #\x) *running-id*)
      (sb-sys:without-interrupts (read-interrupts))
      (stop-if-asked))
    (if (char= (char answer 0) #\v) value (tool-error "~A" value))))

(defun offer-tools (names)
  (let ((package (or (find-package "TOOLS") (make-package "TOOLS" :use '()))))
    (import 'tool-error package)
    (export 'tool-error package)
    (map nil (lambda (name)
               (let ((symbol (intern (lisp-name name) package)))
                 (setf (fdefinition symbol) (lambda (&rest arguments) (call-tool name arguments)))
                 (export symbol package)))
         names))
  (setf *offered* names))

(defun set-input (name value)
  (let ((symbol (or (find-symbol (lisp-name name)) (intern (lisp-name name)))))
    (when (sb-ext:package-locked-p (symbol-package symbol))
      (refuse "The input ~A has a name that belongs to ~A. Give it another." name (package-name (symbol-package symbol))))
    (proclaim `(special ,symbol))
    (setf (symbol-value symbol) value)))

(defun value-text (value)
  (handler-case (data-text value)
    (data-error (problem) (not-data "The value cannot be passed as data: ~A." problem))))

(defun evaluate-for-host (text code evaluate)
  "Runs a request whose \"host\" is TEXT. Returns a plist of its :VALUES, as EVALUATE does, and its :VALUE as data."
  (let* ((asked (parse-data text))
         (names (gethash "tools" asked))
         (arguments (gethash "arguments" asked)))
    (setf *calling-request* *running-id*
          *calling-process* (libc "getpid"))
    (when (and names (not (equalp names *offered*)))
      (offer-tools names))
    (maphash #'set-input (gethash "inputs" asked (make-hash-table)))
    (let ((values (if arguments
                      (multiple-value-list
                       (apply (first (funcall evaluate (concatenate 'string "#'" code))) (coerce arguments 'list)))
                      (funcall evaluate code))))
      (list :value (and (gethash "data" asked) (value-text (if values (first values) :null)))
            :values values))))

;;;; The "definitions" operation: what the user has defined, without SBCL's and the libraries' own.

(in-package #:toolkit)

(defun own-symbols (package)
  (let ((symbols '()))
    (with-package-iterator (next package :internal :external)
      (loop (multiple-value-bind (more symbol) (next)
              (unless more (return symbols))
              (when (eq (symbol-package symbol) package)
                (push symbol symbols)))))))

(defun library-function-p (symbol)
  (let ((function (and (fboundp symbol) (or (macro-function symbol) (fdefinition symbol)))))
    (and (sb-kernel:simple-fun-p function)
         (eq symbol (let ((name (sb-kernel:%fun-name function))) (if (consp name) (second name) name)))
         (library-file-p (or-else nil (function-source (sb-di:fun-debug-fun function)))))))

(defun user-package-p (package)
  (let ((name (package-name package)))
    (or (string= name "COMMON-LISP-USER")
        (not (or (member name '("COMMON-LISP" "KEYWORD" "TOOLKIT" "ASDF" "UIOP" "QUICKLISP-CLIENT") :test #'string=)
                 (some (lambda (prefix) (starts-with-p prefix name)) '("SB-" "ASDF/" "UIOP/" "ASDF-USER"))
                 (some #'library-function-p (own-symbols package)))))))

(defun definition-kinds (symbol)
  (append (cond ((macro-function symbol) '("macro"))
                ((fboundp symbol) '("function")))
          (and (or (boundp symbol) (eq (sb-int:info :variable :kind symbol) :special)) '("variable"))
          (and (find-class symbol nil) '("class"))))

(define-operation "definitions" ()
  (with-plain-printing
    (let ((definitions
            (loop for package in (remove-if-not #'user-package-p (list-all-packages))
                  nconc (loop for symbol in (own-symbols package)
                              nconc (loop for kind in (definition-kinds symbol)
                                          collect (list :name (prin1-to-string symbol) :kind kind))))))
      (list :data (coerce (stable-sort definitions #'string< :key #'second) 'vector)))))

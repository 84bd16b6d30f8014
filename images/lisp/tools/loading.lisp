;;;; Loading one file, and what that shares with loading a system.

(in-package #:toolkit)

(needs "reports" "problems")

(defun worth-noting-p (condition)
  "Reloading redefines things on purpose, and an installed library's warnings are not the user's to fix."
  (not (or (typep condition '(or sb-ext:compiler-note sb-kernel:redefinition-warning))
           (let ((file (or (compiler-source) *current-file* *load-truename*)))
             (and file (library-file-p (namestring file)))))))

(defun note-load-error (condition)
  (let ((cause (root-cause condition)))
    (or (note-unreadable-file cause)
        (add-problem "error" (say "~A: ~A" (condition-type cause) (brief-message cause)) (place-in-files)))))

(defun load-noting-problems (function &key (keep #'worth-noting-p) (on-error #'note-load-error))
  "True if FUNCTION ran to its end."
  (attempt (lambda () (call-noting-problems function #'place-in-files :keep keep)) on-error))

(defun source-file-named (path)
  (let ((file (or (probe-file (sb-ext:parse-native-namestring path))
                  (probe-file (sb-ext:parse-native-namestring (concatenate 'string path ".lisp"))))))
    (if (and file (pathname-name file))
        file
        (refuse "There is no file ~A in the sandbox. Relative paths start at ~A."
                path (sb-ext:native-namestring *default-pathname-defaults*)))))

(defun compile-and-load (file)
  "Loads nothing if FILE does not compile. The compiled file goes in /tmp, since FILE's folder may be read-only."
  (let ((output (make-pathname :directory '(:absolute "tmp") :name (say "load-file-~D" (get-internal-real-time))
                               :type "fasl")))
    (unwind-protect
         (unless (nth-value 2 (compile-file file :output-file output :external-format (file-encoding file)))
           (load output))
      (when (probe-file output)
        (delete-file output)))))

(define-operation "loading/load-file" (path compile package)
  (with-package (package)
    (let* ((*current-file* (source-file-named path))
           (*problems* '())
           (loaded nil))
      (load-noting-problems (lambda ()
                              (setf loaded (if compile
                                               (compile-and-load *current-file*)
                                               (load *current-file* :external-format (file-encoding *current-file*))))))
      (list :data (list* :ok (if (and loaded (not (has-problem-p "error"))) t :false) :count (if loaded 1 0)
                         (problem-fields))))))

;;;; Tells the live interpreter of a new layer of packages.

(in-package #:toolkit)

(defun in-a-layer-p (namestring)
  (or (starts-with-p "/toolkit/packages/" namestring) (starts-with-p "/toolkit/layers/" namestring)))

(defun put-layer-in (variable entry)
  "Makes ENTRY the only layer in the search path VARIABLE, after the user's own places."
  (let* ((path (or (sb-ext:posix-getenv variable) ""))
         (entries (loop for start = 0 then (1+ end)
                        for end = (position #\: path :start start)
                        collect (subseq path start end)
                        while end)))
    (sb-alien:alien-funcall
     (sb-alien:extern-alien "setenv" (function sb-alien:int sb-alien:c-string sb-alien:c-string sb-alien:int))
     variable
     ;; To ASDF, an empty entry stands for its usual places.
     (format nil "~{~A:~}~A~:[~;:~]" (remove "" (remove-if #'in-a-layer-p entries) :test #'string=) entry
             (and (plusp (length path)) (member "" entries :test #'string=)))
     1)))

(defun open-c-libraries (folder)
  "The dynamic linker read its search path at our start. It does find, by name, a library that is already open."
  (let ((waiting (remove-if-not (lambda (file) (search ".so" (file-namestring file)))
                                (directory (merge-pathnames "*.*" folder) :resolve-symlinks nil))))
    (flet ((opens-p (file)
             (or-else nil (sb-alien:load-shared-object file :dont-save t))))
      ;; One may need another, so this goes round until no more will open.
      (loop for before = (length waiting)
            do (setf waiting (remove-if #'opens-p waiting))
            while (< (length waiting) before)))))

(defun call-asdf (name &rest arguments)
  "ASDF is loaded only in sessions that use it, so this file cannot name its symbols."
  (apply (find-symbol name "ASDF") arguments))

(defun prefer-earlier-layer (search name)
  "A library stays in the layer that ASDF first found it in. From the new one, it would be loaded all over again."
  (let* ((found (funcall search name))
         (known (call-asdf "REGISTERED-SYSTEM" (call-asdf "PRIMARY-SYSTEM-NAME" name)))
         (earlier (and known (call-asdf "SYSTEM-SOURCE-FILE" known))))
    (if (and found earlier (in-a-layer-p (namestring found)) (in-a-layer-p (namestring earlier)))
        earlier
        found)))

(define-operation "layers/refresh" (place)
  (put-layer-in "CL_SOURCE_REGISTRY" (concatenate 'string place "/usr/share/common-lisp/source//"))
  (put-layer-in "LD_LIBRARY_PATH" (concatenate 'string place "/native"))
  (open-c-libraries (concatenate 'string place "/native/"))
  (when (find-package "ASDF")
    (let ((search (find-symbol "SYSDEF-SOURCE-REGISTRY-SEARCH" "ASDF")))
      (unless (sb-int:encapsulated-p search 'toolkit)
        (sb-int:encapsulate search 'toolkit #'prefer-earlier-layer)))
    (call-asdf "CLEAR-SOURCE-REGISTRY"))
  '())

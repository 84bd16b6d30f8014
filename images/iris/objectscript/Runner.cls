Include %occReference

/// Finds and runs %UnitTest.TestCase classes that are already compiled. It reads no files.
///
/// A run lives under ^IRIS.TempUser.Toolkit("run", id): its "plan" of methods by class and rank, the number
/// "planned", the "current" test, and one JSON report for each of its finished "tests".
Class %ZToolkit.Runner [ Abstract ]
{

/// Writes the plan for a class or a package, and returns the number of tests in it.
ClassMethod Plan(id As %String, name As %String, only As %String, recursive As %Boolean) As %Integer
{
    if ##class(%Dictionary.ClassDefinition).%ExistsId(name) {
        set classes(name) = ""
    }
    if only = "" {
        set qspec = "/mapped/includesubpackages="_(''recursive)
        $$$ThrowOnError($system.OBJ.GetPackageList(.members, name, qspec))
        merge classes = members
    }
    set planned = 0, class = $order(classes(""))
    while class '= "" {
        set compiled = ##class(%Dictionary.CompiledClass).%OpenId(class)
        if '$isobject(compiled) || '$$$comClassDefined(class) {
            // It may be a test case that failed to compile, which must not look like a pass.
            set ^IRIS.TempUser.Toolkit("run", id, "uncompiled", class) = ""
        } elseif ..IsTestCase(compiled) {
            // The compiled class lists inherited methods too.
            for index = 1:1:compiled.Methods.Count() {
                set method = compiled.Methods.GetAt(index).Name
                if ($extract(method, 1, 4) = "Test") && ((only = "") || (method = only)) {
                    set ^IRIS.TempUser.Toolkit("run", id, "plan", class, ..Rank(method)) = method
                    set planned = planned + 1
                }
            }
        }
        set class = $order(classes(class))
    }
    set ^IRIS.TempUser.Toolkit("run", id, "planned") = planned
    return planned
}

/// %UnitTest.TestCase need not be the first superclass.
ClassMethod IsTestCase(compiled As %Dictionary.CompiledClass) As %Boolean [ Private ]
{
    if compiled.Abstract {
        return 0
    }
    // This holds even if the class's code did not compile, so that its tests are reported as errors.
    if compiled.PrimarySuper [ "~%UnitTest.TestCase~" {
        return 1
    }
    set class = compiled.Name
    return $system.CLS.IsMthd(class, "%Extends") && $classmethod(class, "%Extends", "%UnitTest.TestCase")
}

/// A subscript that sorts as %UnitTest.Manager runs tests: Test2, Test10, then TestA.
ClassMethod Rank(method As %String) As %String [ Private ]
{
    set suffix = $extract(method, 5, *)
    return $select(suffix?1N.E: $justify(+suffix, 20), 1: "~")_" "_method
}

ClassMethod Run(id As %String)
{
    set class = $order(^IRIS.TempUser.Toolkit("run", id, "plan", ""))
    while class '= "" {
        do ..RunApart(id, class)
        set class = $order(^IRIS.TempUser.Toolkit("run", id, "plan", class))
    }
    kill ^IRIS.TempUser.Toolkit("run", id, "current")
}

/// A test's KILL must not reach the public variables of the connection or of the work queue.
/// A procedure block restricts NEW, so this method is not one.
ClassMethod RunApart(%ZToolkitRun As %String, %ZToolkitClass As %String) [ Private, ProcedureBlock = 0 ]
{
    new (%ZToolkitRun, %ZToolkitClass)
    do ..RunClass(%ZToolkitRun, %ZToolkitClass)
    quit
}

/// One instance serves all of a class's tests, as under %UnitTest.Manager.
ClassMethod RunClass(id As %String, class As %String) [ Private ]
{
    new $namespace
    set level = $tlevel, recorder = ##class(%ZToolkit.Recorder).%New()
    set ^IRIS.TempUser.Toolkit("run", id, "current") = class_":OnBeforeAllTests"
    do recorder.Begin()
    set case = ..Create(recorder, class)
    set ready = $isobject(case) && ..Hook(recorder, case, "OnBeforeAllTests")
    set setup = recorder.Count("failed") + recorder.Count("error")
    if setup {
        do ..Save(id, recorder.Report(class, "OnBeforeAllTests"))
    }

    set rank = $order(^IRIS.TempUser.Toolkit("run", id, "plan", class, ""), 1, method)
    while rank '= "" {
        set ^IRIS.TempUser.Toolkit("run", id, "current") = class_":"_method
        do recorder.Begin()
        if ready {
            do ..RunTest(recorder, case, method)
        } else {
            do recorder.Add("skipped", "OnBeforeAllTests", "The class could not be set up")
        }
        do ..Save(id, recorder.Report(class, method))
        set rank = $order(^IRIS.TempUser.Toolkit("run", id, "plan", class, rank), 1, method)
    }

    set ^IRIS.TempUser.Toolkit("run", id, "current") = class_":OnAfterAllTests"
    do recorder.Begin()
    if $isobject(case) {
        do ..Hook(recorder, case, "OnAfterAllTests")
    }
    do ..Unwind(recorder, level)
    if recorder.Count("failed") + recorder.Count("error") {
        do ..Save(id, recorder.Report(class, "OnAfterAllTests"))
    }
}

ClassMethod Create(recorder As %ZToolkit.Recorder, class As %String) As %UnitTest.TestCase [ Private ]
{
    try {
        set case = $classmethod(class, "%New", recorder)
        if $isobject(case) {
            return case
        }
        do recorder.Add("error", "%New", "%OnNew refused to create the test case")
    } catch exception {
        do recorder.Add("error", "%New", exception.DisplayString())
    }
    return ""
}

/// As under %UnitTest.Manager, a test that is not started is not cleaned up after.
ClassMethod RunTest(recorder As %ZToolkit.Recorder, case As %UnitTest.TestCase, method As %String) [ Private ]
{
    set level = $tlevel, device = $io, case.SkipTest = 0
    if ..Hook(recorder, case, "OnBeforeOneTest", method) {
        if 'case.SkipTest {
            try {
                do $method(case, method)
            } catch exception {
                use device
                do recorder.Add("error", method, exception.DisplayString())
            }
            do ..Hook(recorder, case, "OnAfterOneTest", method)
        } elseif 'recorder.Count("skipped") {
            do recorder.Add("skipped", "OnBeforeOneTest", "SkipTest was set")
        }
    }
    do ..Unwind(recorder, level)
}

/// Calls a lifecycle hook, and returns whether it succeeded.
ClassMethod Hook(recorder As %ZToolkit.Recorder, case As %UnitTest.TestCase, hook As %String, args...) As %Boolean [ Private ]
{
    set device = $io
    try {
        set status = $method(case, hook, args...)
    } catch exception {
        use device
        set status = exception.AsStatus()
    }
    do recorder.LogStateStatus(status, hook)
    return $$$ISOK(status)
}

/// A transaction left open would hold its locks through every later test.
ClassMethod Unwind(recorder As %ZToolkit.Recorder, level As %Integer) [ Private ]
{
    if $tlevel > level {
        do recorder.Add("error", "TSTART", "A transaction was left open, and has been rolled back")
    }
    while $tlevel > level {
        trollback 1
    }
}

ClassMethod Save(id As %String, report As %String) [ Private ]
{
    set number = $increment(^IRIS.TempUser.Toolkit("run", id, "tests"))
    set ^IRIS.TempUser.Toolkit("run", id, "tests", number) = report
}

}

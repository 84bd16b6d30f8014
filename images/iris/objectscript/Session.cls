/// One connection's variables, and the record by which another connection can end its process.
Class %ZToolkit.Session Extends %RegisteredObject
{

Property Token As %String;

/// The code's variables between evaluations, by name.
Property Variables [ MultiDimensional ];

Method %OnNew(token As %String) As %Status [ Private, ServerOnly = 1 ]
{
    set ..Token = token
    set ^IRIS.TempUser.Toolkit("session", token) = $job
    return $$$OK
}

Method %OnClose() As %Status [ Private, ServerOnly = 1 ]
{
    kill ^IRIS.TempUser.Toolkit("session", ..Token)
    return $$$OK
}

ClassMethod Execute(session As %ZToolkit.Session, code As %String) As %DynamicObject
{
    if ..NeedsCompiler(code) {
        return session.RunAsRoutine(code)
    }
    do Run^%ZToolkitScope(session, code)
    return {}
}

ClassMethod Names(session As %ZToolkit.Session) As %DynamicObject
{
    set names = [], name = $order(session.Variables(""))
    while name '= "" {
        do names.%Push(name, "string")
        set name = $order(session.Variables(name))
    }
    set answer = {}
    do answer.%Set("names", names)
    return answer
}

/// XECUTE takes one line, and knows neither macros nor embedded SQL.
ClassMethod NeedsCompiler(code As %String) As %Boolean [ Private ]
{
    set lower = $zconvert(code, "L")
    return (code [ $char(10)) || (code [ "$$$") || (lower [ "&sql") || (lower [ "#dim")
}

/// Compiles the lines as a routine in the current namespace, runs it, and deletes it.
Method RunAsRoutine(code As %String) As %DynamicObject
{
    set name = "ToolkitRun"_..Token, namespace = $namespace
    set ^IRIS.TempUser.Toolkit("routine", ..Token) = namespace
    set source = " #include %occInclude"_$char(10)_" "_$replace(code, $char(10), $char(10)_" ")
    set answer = {}
    try {
        set status = ##class(%ZToolkit.Compiler).SaveRoutine(name_".mac", source, .routine)
        if $$$ISOK(status) {
            set status = routine.Compile("k-d")
        }
        if $$$ISOK(status) {
            do Run^%ZToolkitScope($this, "do ^"_name)
        } else {
            set answer = ##class(%ZToolkit.Problem).Failed("CompileError", status)
        }
    } catch exception {
        set $namespace = namespace
        set answer = ##class(%ZToolkit.Problem).Caught(exception)
        set location = exception.Location
        if $piece(location, "^", 2) = name {
            // The routine is about to go, so the line says more than its address.
            do answer.%Get("error").%Set("location", $zstrip($text(@location), "<>W"), "string")
        }
    }
    set $namespace = namespace
    do ..DeleteRoutine(..Token)
    return answer
}

ClassMethod DeleteRoutine(token As %String) [ Private ]
{
    set namespace = $get(^IRIS.TempUser.Toolkit("routine", token))
    if namespace '= "" {
        do ##class(%Library.Routine).Delete("ToolkitRun"_token_".mac", 0, 1, namespace)
        kill ^IRIS.TempUser.Toolkit("routine", token)
    }
}

/// Terminates the process <var>job</var>, which the caller learned when it opened the session, and
/// waits for it to go. Any user can write the session's record, so that can only prevent this. It is
/// checked because on another member of a mirror the number could be someone else's process.
ClassMethod Stop(token As %String, job As %Integer) As %DynamicObject
{
    if ($get(^IRIS.TempUser.Toolkit("session", token)) = job) && $data(^$job(job)) {
        try {
            // XECUTE has none of the special rights of code in IRISSYS, only the caller's own.
            xecute ("(job) do $system.Process.Terminate(job)", job)
        } catch {
            // The answer says that the process is still there.
        }
    }
    set deadline = $zhorolog + 3
    while $data(^$job(job)) && ($zhorolog < deadline) {
        hang 0.02
    }
    set stopped = '$data(^$job(job))
    set answer = {}
    do answer.%Set("stopped", stopped, "boolean")
    if stopped {
        do ..DeleteRoutine(token)
        kill ^IRIS.TempUser.Toolkit("session", token)
    }
    return answer
}

}

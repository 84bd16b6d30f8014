/// Everything that the toolkit calls on a server. The name starts with %Z so that every namespace
/// sees the package and an upgrade of IRIS keeps it.
///
/// Each operation takes <var>call</var>, a JSON object with "key" (where its output is kept),
/// "namespace", "limit" (characters of output) and "input". Each answers with a JSON object, which
/// has "error" if it failed. A user's text arrives only as an argument.
Class %ZToolkit.Api [ Abstract ]
{

/// The installer replaces this with a hash of the package's sources.
Parameter VERSION = "unstamped";

ClassMethod Version() As %String
{
    return ..#VERSION
}

/// The object that holds a connection's variables. <var>token</var> names it to <method>Stop</method>.
ClassMethod Open(token As %String) As %ZToolkit.Session
{
    return ##class(%ZToolkit.Session).%New(token)
}

/// The number of this connection's process, for <method>Stop</method>.
ClassMethod Job() As %String
{
    return $job
}

ClassMethod Execute(call As %String, session As %ZToolkit.Session, code As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Session", "Execute", session, code)
}

ClassMethod Variables(call As %String, session As %ZToolkit.Session) As %String
{
    return ..Guard(call, "%ZToolkit.Session", "Names", session)
}

ClassMethod CallMethod(call As %String, class As %String, method As %String, parameters As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Invoker", "Invoke", class, method, parameters)
}

ClassMethod Info(call As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Api", "Describe")
}

ClassMethod Load(call As %String, sources As %String, qspec As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Compiler", "Load", sources, qspec)
}

ClassMethod Compile(call As %String, names As %String, qspec As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Compiler", "CompileNames", names, qspec)
}

ClassMethod CompilePackage(call As %String, package As %String, qspec As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Compiler", "CompilePackage", package, qspec)
}

ClassMethod Source(call As %String, class As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Compiler", "Source", class)
}

ClassMethod Query(call As %String, sql As %String, parameters As %String, maxRows As %Integer, maxSize As %Integer) As %String
{
    return ..Guard(call, "%ZToolkit.Sql", "Run", sql, parameters, maxRows, maxSize)
}

ClassMethod RunTests(call As %String, id As %String, name As %String, method As %String, recursive As %Boolean) As %String
{
    return ..Guard(call, "%ZToolkit.Jobs", "RunHere", id, name, method, recursive)
}

ClassMethod QueueTests(call As %String, id As %String, name As %String, method As %String, recursive As %Boolean, seconds As %Numeric, limit As %Integer) As %String
{
    return ..Guard(call, "%ZToolkit.Jobs", "Queue", id, name, method, recursive, seconds, limit)
}

ClassMethod PollTests(call As %String, id As %String) As %String
{
    return ..Guard(call, "%ZToolkit.Jobs", "Poll", id)
}

/// Ends the process of another connection's session.
ClassMethod Stop(call As %String, token As %String, job As %Integer) As %String
{
    return ..Guard(call, "%ZToolkit.Session", "Stop", token, job)
}

/// The next part of what was written under <var>key</var>. It outlives the process that wrote it.
ClassMethod Output(key As %String, after As %Integer, discard As %Boolean) As %String
{
    if '..Allowed() {
        return ..Denied()
    }
    return ##class(%ZToolkit.Capture).Read(key, after, discard).%ToJSON()
}

/// Checks the privilege, enters the namespace, captures output, and undoes both on every path.
ClassMethod Guard(call As %String, class As %String, method As %String, args...) As %String [ Private ]
{
    if '..Allowed() {
        return ..Denied()
    }
    new $namespace
    try {
        set settings = ##class(%DynamicObject).%FromJSON(call)
        set namespace = settings.%Get("namespace")
        if '##class(%SYS.Namespace).Exists(namespace) {
            return ##class(%ZToolkit.Problem).Named("<NAMESPACE>", namespace).%ToJSON()
        }
        set $namespace = namespace
        set capture = ##class(%ZToolkit.Capture).%New()
        do capture.Start(settings.%Get("key"), settings.%Get("limit"), settings.%Get("input"))
        set answer = $classmethod(class, method, args...)
        set text = answer.%ToJSON()
    } catch exception {
        set text = ##class(%ZToolkit.Problem).Caught(exception).%ToJSON()
    }
    if $isobject($get(capture)) {
        do capture.Finish()
    }
    return text
}

ClassMethod Allowed() As %Boolean [ Private ]
{
    return $system.Security.Check("%Development", "USE")
}

ClassMethod Denied() As %String [ Private ]
{
    return ##class(%ZToolkit.Problem).Named("NoPrivilege", $username).%ToJSON()
}

ClassMethod Describe() As %DynamicObject
{
    set answer = {}
    do answer.%Set("version", $zversion)
    do answer.%Set("serverTime", $translate($zdatetime($ztimestamp, 3, 1), " ", "T")_"Z")
    do answer.%Set("username", $username, "string")
    return answer
}

}

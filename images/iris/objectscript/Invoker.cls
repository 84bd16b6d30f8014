Include %occClassname

/// Calls a class method with any number of arguments, some of them by reference.
Class %ZToolkit.Invoker [ Abstract ]
{

/// Nodes reported for one by-reference array.
Parameter MAXNODES = 1000;

/// <var>parameters</var> is a JSON array of objects with "value" (absent for an undefined
/// argument) and "isOutput".
ClassMethod Invoke(%ZToolkitClass As %String, %ZToolkitMethod As %String, %ZToolkitGiven As %String) As %DynamicObject [ ProcedureBlock = 0 ]
{
    // The method's KILL must not reach the public variables of the connection. A procedure block
    // restricts NEW, so this method is not one.
    new (%ZToolkitClass, %ZToolkitMethod, %ZToolkitGiven)
    quit ..Call(%ZToolkitClass, %ZToolkitMethod, %ZToolkitGiven)
}

ClassMethod Call(class As %String, method As %String, parameters As %String) As %DynamicObject [ Private ]
{
    set parameters = ##class(%DynamicArray).%FromJSON(parameters)
    set definition = ##class(%Dictionary.CompiledMethod).%OpenId($$$NormalizeClassname(class)_"||"_method)
    set returns = $select($isobject(definition): definition.ReturnType, 1: "")

    // Only a named variable can be passed by reference, so the call is built from our own names.
    set actuals = ""
    for position = 1:1:parameters.%Size() {
        set parameter = parameters.%Get(position - 1), name = "%ZToolkit"_position
        if parameter.%IsDefined("value") {
            set @name = parameter.%Get("value")
        }
        set actuals = actuals_","_$select(parameter.%Get("isOutput") || '$data(@name): ".", 1: "")_name
    }
    set answer = {}
    try {
        // These names are public, so a method that is no procedure block could set a plain "result".
        set code = "(%ZToolkitC,%ZToolkitM,%ZToolkitR) set %ZToolkitR=$classmethod(%ZToolkitC,%ZToolkitM"_actuals_")"
        xecute (code, class, method, .result)
    } catch exception {
        // A method that returns nothing has run to its end when <COMMAND> is raised here.
        if (exception.Name '= "<COMMAND>") || (exception.Location '[ "^%ZToolkit.Invoker") {
            set answer = ##class(%ZToolkit.Problem).Caught(exception)
        }
    }
    if $data(result) {
        if (returns = "%Library.Status") && $$$ISERR(result) {
            set answer = ##class(%ZToolkit.Problem).Failed("StatusError", result)
        } else {
            do answer.%Set("result", ..Plain(result))
        }
    }

    set outputs = []
    for position = 1:1:parameters.%Size() {
        if parameters.%Get(position - 1).%Get("isOutput") {
            do outputs.%Push(..Output("%ZToolkit"_position, position))
        }
    }
    do answer.%Set("outputs", outputs)
    return answer
}

/// The value of the public variable <var>name</var>, and the nodes below it.
ClassMethod Output(name As %String, position As %Integer) As %DynamicObject [ Private ]
{
    set output = {}, nodes = {}
    do output.%Set("position", position, "number")
    if $data(@name) # 2 {
        do output.%Set("value", ..Plain(@name))
    }
    set node = $query(@name@(""))
    while (node '= "") && (nodes.%Size() < ..#MAXNODES) {
        do nodes.%Set($extract(node, $length(name) + 1, *), ..Plain(@node))
        set node = $query(@node)
    }
    do output.%Set("nodes", nodes)
    do output.%Set("more", node '= "", "boolean")
    return output
}

/// A value that JSON can hold. Any other object becomes its name, such as 3@Sample.Person.
ClassMethod Plain(value) [ Private ]
{
    if $isobject(value) && 'value.%IsA("%Library.DynamicAbstractObject") {
        return value_""
    }
    return value
}

}

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::client::{Client, marked};
use crate::support::{Scratch, guest};

pub fn basics() -> PathBuf {
    guest("debugger/Basics.java")
}

pub fn line(marker: &str) -> u32 {
    marked(include_str!("../guest/debugger/Basics.java"), marker)
}

/// `Basics`, stopped at `marker`.
pub fn stopped_at(marker: &str) -> Client {
    let mut client = Client::launch(json!({ "program": basics(), "tier": "jit", "heap": "8m" }));
    let id = client.set_breakpoints(&basics(), json!([{ "line": line(marker) }]))[0]["id"].take();
    assert_eq!(client.drive("configurationDone")["hitBreakpointIds"], json!([id]));
    client
}

pub fn top(client: &mut Client) -> Value {
    client.ask("stackTrace", json!({ "threadId": 1, "levels": 1 }))["stackFrames"][0].take()
}

/// `name=value`, with spaces between.
pub fn list(client: &mut Client, arguments: Value) -> String {
    let variables = client.ask("variables", arguments)["variables"].take();
    let show =
        |it: &Value| format!("{}={}", it["name"].as_str().unwrap(), it["value"].as_str().unwrap());
    variables.as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
}

pub fn finish(mut client: Client) -> (Value, String) {
    client.set_breakpoints(&basics(), json!([]));
    client.ask("continue", json!({ "threadId": 1 }));
    let status = client.event("exited")["exitCode"].take();
    client.event("terminated");
    client.ask("disconnect", Value::Null);
    assert_eq!(client.hang_up().status, Some(0));
    (status, client.output.clone())
}

#[test]
fn a_client_steps_reads_sets_and_restarts() {
    let mut client = stopped_at("square");
    assert_eq!(client.ask("threads", Value::Null)["threads"], json!([{ "id": 1, "name": "main" }]));
    client.set_breakpoints(&basics(), json!([]));
    assert_eq!(client.drive("next")["reason"], "step");
    let frame = top(&mut client);
    assert_eq!(
        (&frame["line"], &frame["source"]["path"]),
        (&json!(line("squared")), &json!(basics()))
    );

    let scopes = client.ask("scopes", json!({ "frameId": frame["id"] }))["scopes"].take();
    let locals = &scopes[0]["variablesReference"];
    assert_eq!(list(&mut client, json!({ "variablesReference": locals })), "n=0 result=0");
    let set = json!({ "variablesReference": locals, "name": "n", "value": "square(3) + 1" });
    assert_eq!(client.ask("setVariable", set)["value"], "10");
    client.ask("restartFrame", json!({ "frameId": frame["id"] }));
    assert_eq!(client.event("stopped")["reason"], "restart");
    assert_eq!(top(&mut client)["line"], line("square"));
    client.drive("stepOut");
    assert_eq!(top(&mut client)["name"], "Basics.main");
    assert_eq!(finish(client), (json!(0), "137 7\n".into()));
}

#[test]
fn objects_expand_and_arrays_page() {
    let mut client = stopped_at("print");
    let frame = top(&mut client)["id"].take();
    let mut evaluate =
        |text| client.ask("evaluate", json!({ "expression": text, "frameId": frame }));
    let (point, big) = (evaluate("p"), evaluate("big"));
    assert_eq!(
        (&point["type"], &big["indexedVariables"]),
        (&json!("Basics.Point"), &json!(100000))
    );
    let fields = json!({ "variablesReference": point["variablesReference"] });
    assert_eq!(list(&mut client, fields), r#"x=3 y=4 label="a \"b\"\n""#);
    let page = |filter, start| json!({ "variablesReference": big["variablesReference"], "filter": filter, "start": start, "count": 2 });
    assert_eq!(list(&mut client, page("indexed", 69999)), "[69999]=0 [70000]=5");
    assert_eq!(list(&mut client, page("indexed", 99999)), "[99999]=0");
    assert_eq!(list(&mut client, page("named", 0)), "");
}

#[test]
fn bad_requests_get_errors_and_the_debugging_goes_on() {
    let mut client = stopped_at("loop");
    for bytes in [
        &b"Content-Length: 5\r\n\r\n{not}"[..],
        b"Content-Length: 2\r\n\r\n[]",
        b"Content-Length: 35\r\n\r\n{\"type\":\"request\",\"command\":\"next\"}",
        b"Content-Length: 2\r\n\r\n\xff\xfe",
        b"Content-Length: 99999999999\r\n\r\n",
        b"Content-Length: many\r\n\r\n{}",
    ] {
        client.write(bytes);
        let remark = client.event("output");
        assert!(
            remark["output"].as_str().unwrap().starts_with("A message was ignored: "),
            "{remark}"
        );
    }
    let stale = top(&mut client)["id"].take();
    client.drive("stepIn");
    for (command, arguments, cause) in [
        ("fly", Value::Null, "not supported"),
        ("next", json!({}), "threadId"),
        ("next", json!({ "threadId": "one" }), "bad arguments"),
        ("next", json!({ "threadId": 99 }), "no thread 99"),
        ("scopes", json!({ "frameId": stale }), "no frame"),
        ("variables", json!({ "variablesReference": 0 }), "no variables reference 0"),
        ("evaluate", json!({ "expression": "1 +" }), "expected"),
        ("evaluate", json!({ "expression": "nobody" }), "nobody"),
        ("evaluate", json!({ "expression": "e.id" }), "cannot find the variable `e`"),
        ("evaluate", json!({ "expression": "big[-1]" }), "ArrayIndexOutOfBounds"),
        ("launch", json!({ "program": basics() }), "already"),
    ] {
        let message = client.refusal(command, arguments);
        assert!(message.contains(cause), "{command}: {message}");
    }
    let wanted = json!([
        { "line": line("nothing") }, { "line": 9999 }, { "line": line("print"), "condition": "p" },
    ]);
    let mut results = client.set_breakpoints(&basics(), wanted).as_array().unwrap().clone();
    results
        .push(client.set_breakpoints("Elsewhere.java".as_ref(), json!([{ "line": 1 }]))[0].take());
    assert!(results.iter().all(|it| it["verified"] == false && it["message"].is_string()));
    assert_eq!(finish(client), (json!(0), "37 7\n".into()));
}

#[test]
fn a_refused_launch_says_why_and_may_be_tried_again() {
    let scratch = Scratch::new();
    let main = scratch.write(
        "Main.java",
        "class Main { public static void main(String[] a) {\nOther.say(a[0]); } }",
    );
    let other = scratch
        .write("Other.java", "class Other { static void say(String s) { System.out.print(s); } }");
    let mut client = Client::new();
    client.ask("initialize", json!({ "linesStartAt1": false }));
    for (arguments, cause) in [
        (json!({}), "`program`"),
        (json!({ "program": main }), "Main.java:2:1"),
        (json!({ "program": [main, other], "tier": "turbo" }), "turbo"),
    ] {
        let message = client.refusal("launch", arguments);
        assert!(message.contains(cause), "{message}");
    }
    client.ask("launch", json!({ "program": [main, other], "args": ["é"], "stopOnEntry": true }));
    assert_eq!(client.drive("configurationDone")["reason"], "entry");
    assert_eq!(top(&mut client)["line"], 1);
    assert_eq!(finish(client), (json!(0), "é".into()));
}

#[test]
fn an_uncaught_exception_stops_when_its_filter_is_on() {
    let mut client = Client::launch(json!({ "program": basics(), "args": ["oops"] }));
    client.ask("setExceptionBreakpoints", json!({ "filters": ["uncaught"] }));
    assert_eq!(client.drive("configurationDone")["reason"], "exception");
    assert_eq!(client.ask("exceptionInfo", json!({ "threadId": 1 }))["description"], "oops");
    assert_eq!(finish(client).0, 1);
}

#[test]
fn a_client_that_vanishes_leaves_no_process_whether_the_program_runs_or_not() {
    for is_paused in [false, true] {
        let mut client = Client::launch(json!({ "program": guest("debugger/Hot.java") }));
        client.ask("configurationDone", Value::Null);
        if is_paused {
            assert_eq!(client.drive("pause")["reason"], "pause");
        }
        assert_eq!(client.hang_up().status, Some(0));
    }
}

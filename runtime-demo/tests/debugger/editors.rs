//! What editors ask of the adapter beyond a plain session.

use serde_json::{Value, json};

use crate::client::{Client, marked};
use crate::dap::{basics, finish, line, list, stopped_at, top};
use crate::support::{Scratch, guest};

/// `Holder`, stopped at `marker`, with its other breakpoints.
fn holder(marker: &str, others: &[&str]) -> Client {
    let (path, text) =
        (guest("debugger/Holder.java"), include_str!("../guest/debugger/Holder.java"));
    let mut client = Client::launch(json!({ "program": path, "stepPatience": 50 }));
    let lines = others.iter().chain([&marker]).map(|it| json!({ "line": marked(text, it) }));
    client.set_breakpoints(&path, lines.collect());
    client.drive("configurationDone");
    client
}

fn locals(client: &mut Client) -> String {
    let frame = top(client)["id"].take();
    let scopes = client.ask("scopes", json!({ "frameId": frame }))["scopes"].take();
    list(client, json!({ "variablesReference": scopes[0]["variablesReference"] }))
}

#[test]
fn static_fields_are_shown_with_a_frame_and_with_an_object_and_a_change_refreshes_every_view() {
    let text = "class Kennel {
        static int dogs = 2, age = 30;
        static class Animal { static int born = 5; }
        static class Dog extends Animal {
            static String name = \"Rex\";
            static int dogs = 1;
            int born = 7;
            void bark() {
                System.out.print(name + Animal.born + age); // bark
            }
        }
        public static void main(String[] args) { new Dog().bark(); }
    }";
    let (scratch, mut client) = (Scratch::new(), Client::new());
    let path = scratch.write("Kennel.java", text);
    client.ask("initialize", json!({ "supportsInvalidatedEvent": true }));
    client.ask("launch", json!({ "program": path }));
    client.set_breakpoints(&path, json!([{ "line": marked(text, "bark") }]));
    client.drive("configurationDone");
    let frame = top(&mut client)["id"].take();
    let scope = client.ask("scopes", json!({ "frameId": frame }))["scopes"][1].take();
    let dog = client.ask("evaluate", json!({ "expression": "this", "frameId": frame }));
    assert_eq!(dog["namedVariables"], 4);
    for (view, name, value) in
        [(&dog, "name", "\"Fifi\""), (&dog, "Kennel.Animal.born", "6"), (&scope, "age", "31")]
    {
        let reference = &view["variablesReference"];
        client.ask(
            "setVariable",
            json!({ "variablesReference": reference, "name": name, "value": value }),
        );
        assert_eq!(client.event("invalidated")["areas"], json!(["variables"]));
    }
    let mut show =
        |it: &Value| list(&mut client, json!({ "variablesReference": it["variablesReference"] }));
    assert_eq!(show(&scope), r#"name="Fifi" dogs=1 born=6 Kennel.dogs=2 age=31"#);
    assert_eq!(show(&dog), r#"born=7 name="Fifi" dogs=1 Kennel.Animal.born=6"#);
    client.ask("continue", json!({ "threadId": 1 }));
    client.event("exited");
    assert_eq!(client.output, "Fifi631");
}

#[test]
fn a_hover_changes_nothing() {
    let mut client = stopped_at("print");
    let frame = top(&mut client)["id"].take();
    let hover = |text| json!({ "expression": text, "frameId": frame, "context": "hover" });
    for text in ["total++", "p.x = 9", "big[0] += 1", "p = null", "square(2)", "\"\" + p"] {
        assert!(client.refusal("evaluate", hover(text)).contains("hover"), "{text}");
    }
    assert_eq!(client.ask("evaluate", hover("p.x + big[70000]"))["result"], "8");
    assert_eq!(finish(client), (json!(0), "37 7\n".into()));
}

#[test]
fn requests_that_name_an_exited_thread_go_on() {
    let mut client = holder("print", &[]);
    let exited = json!({ "threadId": 2 });
    while client.ask("threads", Value::Null)["threads"].as_array().unwrap().len() > 1 {
        // It has told main that it is over, and has yet to go.
        client.ask("continue", json!({ "threadId": 2, "singleThread": true }));
        client.event("stopped");
    }
    assert_eq!(client.ask("stackTrace", exited.clone())["totalFrames"], 0);
    client.ask("next", exited.clone());
    let stop = client.event("stopped");
    assert_eq!((&stop["threadId"], &stop["reason"]), (&json!(1), &json!("step")));
    client.ask("continue", exited);
    assert_eq!(client.event("exited")["exitCode"], 0);
}

#[test]
fn a_single_thread_step_that_blocks_stops_and_the_list_says_who_has_the_monitor() {
    let mut client = holder("ask", &[]);
    client.ask("next", json!({ "threadId": 1, "singleThread": true }));
    assert_eq!(client.event("stopped")["reason"], "pause");
    let main = "main (blocked: wants Holder.class, held by thread 2 \"worker\")";
    let expected = json!([{ "id": 1, "name": main }, { "id": 2, "name": "worker" }]);
    assert_eq!(client.ask("threads", Value::Null)["threads"], expected);
}

#[test]
fn a_step_that_runs_long_is_noticed_with_no_message_from_the_client() {
    let mut client = holder("ask", &["last"]);
    let mut stop = client.drive("next");
    if stop["threadId"] == 1 {
        stop = client.drive("next");
    }
    assert_eq!(stop["threadId"], 2);
}

#[test]
fn function_breakpoints_stop_at_entries_and_exits_and_a_step_out_shows_the_value() {
    let mut client = Client::launch(json!({ "program": basics() }));
    let wanted = json!([
        { "name": "square", "hitCondition": "thread 1 once 4" },
        { "name": "Point.sum exit" },
        { "name": "nobody" },
        { "name": "main", "hitCondition": "often" },
    ]);
    let set = client.ask("setFunctionBreakpoints", json!({ "breakpoints": wanted }))["breakpoints"]
        .take();
    assert_eq!([0, 1, 2, 3].map(|it| set[it]["verified"] == true), [true, true, false, false]);
    client.set_breakpoints(&basics(), json!([]));
    client.ask("configurationDone", Value::Null);
    assert_eq!(client.event("breakpoint")["breakpoint"]["id"], set[0]["id"]);
    assert_eq!(client.event("stopped")["reason"], "function breakpoint");
    client.drive("stepOut");
    assert!(locals(&mut client).starts_with("Basics.square returned=9 args="));
    assert_eq!(client.drive("continue")["text"], "Basics.Point.sum returned 7");
    assert_eq!(finish(client), (json!(0), "37 7\n".into()));
}

#[test]
fn a_log_message_goes_to_the_console_and_does_not_stop() {
    let mut client = Client::launch(json!({ "program": basics() }));
    let wanted =
        json!([{ "line": line("loop"), "logMessage": "{square(i)}!", "hitCondition": "> 3" }]);
    client.set_breakpoints(&basics(), wanted);
    client.ask("configurationDone", Value::Null);
    for expected in ["9!\n", "16!\n"] {
        assert_eq!(client.event("output"), json!({ "category": "console", "output": expected }));
    }
    assert_eq!(client.event("exited")["exitCode"], 0);
}

#[test]
fn the_uncaught_filter_is_on_until_the_client_says_otherwise_and_the_caught_one_is_off() {
    let mut client = Client::launch(json!({ "program": basics(), "args": ["oops"] }));
    assert_eq!(client.drive("configurationDone")["reason"], "exception");

    let mut client = Client::launch(json!({ "program": guest("debugger/Exits.java") }));
    client.ask("setExceptionBreakpoints", json!({ "filters": ["caught"] }));
    assert_eq!(client.drive("configurationDone")["reason"], "exception");
    assert_eq!(client.ask("exceptionInfo", json!({ "threadId": 1 }))["breakMode"], "always");
}

#[test]
fn cwd_and_uri_paths_are_honoured_and_a_breakpoint_can_move() {
    let scratch = Scratch::new();
    let path = scratch.write("A é%.java", include_str!("../guest/debugger/Basics.java"));
    let folder = path.parent().unwrap();
    let uri = format!("file://{}/A%20%C3%A9%25.java", folder.display());
    for launch in [json!({ "program": "A é%.java", "cwd": folder }), json!({ "program": uri })] {
        let (mut client, mut launch) = (Client::new(), launch);
        launch["moveBreakpoints"] = true.into();
        client.ask("initialize", json!({ "pathFormat": "uri" }));
        client.ask("launch", launch);
        let set = client.set_breakpoints(uri.as_ref(), json!([{ "line": line("nothing") }]));
        assert_eq!(set[0]["line"], line("nothing") + 2);
        client.drive("configurationDone");
        assert_eq!(top(&mut client)["source"]["path"], uri);
    }
}

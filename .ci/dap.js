// Sessions driven by @vscode/debugadapter-testsupport. Run this through .ci/dap.
const assert = require("node:assert/strict");
const fs = require("node:fs");
const path = require("node:path");
const { test } = require("node:test");
const { DebugClient } = require("@vscode/debugadapter-testsupport");

const guest = (name) => path.resolve(__dirname, "../runtime-demo/tests/guest/debugger", name);
const [basics, hot, waits] = ["Basics.java", "Hot.java", "Waits.java"].map(guest);
const main = { threadId: 1 };

// The line of `file` that ends with the comment `marker`.
function at(file, marker) {
    const lines = fs.readFileSync(file, "utf8").split("\n");
    return { path: file, line: lines.findIndex((line) => line.endsWith(`// ${marker}`)) + 1 };
}

function session(name, body) {
    test(name, { timeout: 150_000 }, async () => {
        const client = new DebugClient(process.env.RUNTIME_DEMO, "dap", "runtime-demo");
        client.defaultTimeout = 120_000;
        await client.start();
        try {
            await body(client);
        } finally {
            await client.stop();
        }
    });
}

const frames = async (client, thread = main) => (await client.stackTraceRequest(thread)).body.stackFrames;

async function evaluate(client, expression, thread = main) {
    const [top] = await frames(client, thread);
    return (await client.evaluateRequest({ expression, frameId: top.id })).body;
}

async function values(client, request) {
    const { variables } = (await client.variablesRequest(request)).body;
    return Object.fromEntries(variables.map((it) => [it.name, it.value]));
}

session("a program runs to its end, and its output arrives", (client) =>
    Promise.all([
        client.configurationSequence(),
        client.launch({ program: [basics] }),
        client.assertOutput("stdout", "37 7\n"),
        client.waitForEvent("exited").then((event) => assert.equal(event.body.exitCode, 0)),
        client.waitForEvent("terminated"),
    ]));

session("it stops on entry", (client) =>
    Promise.all([
        client.configurationSequence(),
        client.launch({ program: basics, stopOnEntry: true }),
        client.assertStoppedLocation("entry", at(basics, "first")),
    ]));

for (const tier of ["interpreter", "jit", "tiered"]) {
    session(`it steps and restarts a frame under ${tier}`, async (client) => {
        const expect = (reason, marker, request) =>
            Promise.all([client.assertStoppedLocation(reason, at(basics, marker)), request]);
        await client.hitBreakpoint({ program: basics, tier }, at(basics, "loop"));
        await expect("step", "square", client.stepInRequest(main));
        await expect("step", "squared", client.nextRequest(main));
        const [top] = await frames(client);
        await expect("restart", "square", client.restartFrameRequest({ frameId: top.id }));
        await expect("step", "loop", client.stepOutRequest(main));
    });
}

session("variables expand, page and change", async (client) => {
    await client.hitBreakpoint({ program: basics }, at(basics, "print"));
    const [top] = await frames(client);
    const [, statics] = (await client.scopesRequest({ frameId: top.id })).body.scopes;
    assert.equal((await values(client, statics)).total, "37");
    const big = await evaluate(client, "big");
    assert.equal(big.indexedVariables, 100000);
    assert.deepEqual(await values(client, { ...big, start: 70000, count: 1 }), { "[70000]": "5" });
    const { variablesReference } = await evaluate(client, "p");
    await client.setVariableRequest({ variablesReference, name: "x", value: "square(6)" });
    await Promise.all([client.assertOutput("stdout", "37 40\n"), client.continueRequest(main)]);
});

session("a condition holds once, and an uncaught exception stops", async (client) => {
    await Promise.all([client.waitForEvent("initialized"), client.launch({ program: basics, args: ["oops"] })]);
    const breakpoints = [{ line: at(basics, "loop").line, condition: "i == 3" }, at(basics, "nothing")];
    const set = await client.setBreakpointsRequest({ source: { path: basics }, breakpoints });
    assert.deepEqual(set.body.breakpoints.map((it) => it.verified), [true, false]);
    await client.setExceptionBreakpointsRequest({ filters: ["uncaught"] });
    await Promise.all([client.waitForEvent("stopped"), client.configurationDoneRequest()]);
    assert.equal((await evaluate(client, "i")).result, "3");
    await Promise.all([client.assertStoppedLocation("exception", at(basics, "throw")), client.continueRequest(main)]);
});

session("a running program pauses", async (client) => {
    await Promise.all([client.configurationSequence(), client.launch({ program: hot })]);
    const [stop] = await Promise.all([client.waitForEvent("stopped"), client.pauseRequest(main)]);
    assert.equal(stop.body.reason, "pause");
    assert.equal((await client.evaluateRequest({ expression: "done" })).body.result, "false");
});

session("virtual threads are listed, and nothing that fails ends the session", async (client) => {
    await client.hitBreakpoint({ program: waits, evaluationTimeout: 2000 }, at(waits, "ready"));
    const { threads } = (await client.threadsRequest()).body;
    const virtual = { threadId: threads.find((it) => it.name.startsWith("virtual-")).id };
    await assert.rejects(evaluate(client, "forever()"), /timed out/);
    await assert.rejects(evaluate(client, "1 +"));
    await assert.rejects(client.customRequest("fly"), /not supported/);
    assert.equal((await evaluate(client, "mine[1]", virtual)).result, "42");
});

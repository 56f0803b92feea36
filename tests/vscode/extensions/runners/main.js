const { spawn } = require("node:child_process");
const fs = require("node:fs");
const path = require("node:path");
const { monitorEventLoopDelay } = require("node:perf_hooks");
const readline = require("node:readline");
const v8 = require("node:v8");
const vm = require("node:vm");
const vscode = require("vscode");

const python = () => vscode.workspace.getConfiguration("runners").get("python");

function notebookController(type) {
  let kernel;
  let replies;
  const run = async (cells) => {
    kernel ??= spawn(python(), [path.join(__dirname, "kernel.py")], {
      cwd: vscode.workspace.workspaceFolders[0].uri.fsPath,
    });
    replies ??= readline.createInterface(kernel.stdout)[Symbol.asyncIterator]();
    for (const cell of cells) {
      const execution = controller.createNotebookCellExecution(cell);
      execution.start(Date.now());
      await execution.clearOutput();
      kernel.stdin.write(`${JSON.stringify(cell.document.getText())}\n`);
      const { order, stdout, error } = JSON.parse((await replies.next()).value);
      const { stdout: asStream, error: asError } = vscode.NotebookCellOutputItem;
      const items = [stdout && asStream(stdout), error && asError(error)].filter(Boolean);
      execution.executionOrder = order;
      await execution.appendOutput(items.map((item) => new vscode.NotebookCellOutput([item])));
      execution.end(!error, Date.now());
    }
  };
  const controller = vscode.notebooks.createNotebookController(type, type, "IPython", run);
  return controller;
}

/** Runs a script's `# %%` cells in the Interactive Window, marked as the Jupyter extension does. */
function scriptRunner() {
  let opened;
  return async () => {
    const { document } = vscode.window.activeTextEditor;
    const beside = { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true };
    const kernel = "tests.runners/interactive";
    opened ??= await vscode.commands.executeCommand("interactive.open", beside, undefined, kernel);
    const { notebook } = opened.notebookEditor;
    const start = notebook.cellCount;
    const cells = [...document.getText().matchAll(/^# %%.*\n(?:(?!# %%).*\n)*/gm)].map((found) => {
      const cell = new vscode.NotebookCellData(vscode.NotebookCellKind.Code, found[0], "python");
      const lineIndex = document.positionAt(found.index).line;
      cell.metadata = {
        interactiveWindowCellMarker: document.lineAt(lineIndex).text,
        interactive: { uristring: document.uri.toString(), lineIndex, originalSource: found[0] },
      };
      return cell;
    });
    const edit = new vscode.WorkspaceEdit();
    edit.set(notebook.uri, [vscode.NotebookEdit.insertCells(start, cells)]);
    await vscode.workspace.applyEdit(edit);
    const ranges = [{ start, end: notebook.cellCount }];
    await vscode.commands.executeCommand("notebook.cell.execute", { ranges, document: notebook.uri });
  };
}

/** Appends a line to measures.jsonl. Pauses count from the last call. */
function measurer() {
  const pauses = monitorEventLoopDelay();
  return () => {
    const pause = pauses.max / 1e6;
    const { user, system } = process.cpuUsage();
    v8.setFlagsFromString("--expose-gc");
    // Dead buffers still count after one collection, as they are freed in the background.
    vm.runInNewContext("gc(); gc()");
    const { heapUsed, external } = process.memoryUsage();
    const measure = { pause, cpu: (user + system) / 1e6, memory: (heapUsed + external) / 1e6 };
    const folder = vscode.workspace.workspaceFolders[0].uri.fsPath;
    fs.appendFileSync(path.join(folder, "measures.jsonl"), `${JSON.stringify(measure)}\n`);
    pauses.disable();
    pauses.reset();
    setTimeout(() => pauses.enable(), 100);
  };
}

exports.activate = ({ subscriptions }) => {
  subscriptions.push(
    notebookController("jupyter-notebook"),
    notebookController("interactive"),
    vscode.commands.registerCommand("runners.runScript", scriptRunner()),
    vscode.commands.registerCommand("runners.measure", measurer()),
    vscode.debug.registerDebugAdapterDescriptorFactory("debugpy", {
      createDebugAdapterDescriptor: () =>
        new vscode.DebugAdapterExecutable(python(), ["-m", "debugpy.adapter"]),
    }),
  );
};

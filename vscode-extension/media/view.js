// Shows the HTML that the extension sends, and sends clicks back.

const vscode = acquireVsCodeApi();
const main = document.querySelector("main");
// By id, whether the user left a part open. It outlives the page, which VS Code drops when hidden.
const chosen = new Map(vscode.getState() ?? []);
let shown;

window.addEventListener("message", ({ data }) => {
  if (typeof data !== "string" || data === shown) {
    return;
  }
  const newest = main.firstElementChild?.id;
  shown = data;
  main.innerHTML = data;
  for (const details of main.querySelectorAll("details")) {
    details.open = chosen.get(details.id) ?? details.open;
  }
  if (main.firstElementChild.id !== newest) {
    window.scrollTo(0, 0);
  }
});

main.addEventListener("click", (event) => {
  const button = event.target.closest("button");
  const details = event.target.closest("summary")?.parentElement;
  if (button) {
    const { kind, index } = button.dataset;
    vscode.postMessage({ kind, index: Number(index), crash: button.closest(".crash")?.id });
  } else if (details) {
    chosen.set(details.id, !details.open);
    vscode.setState([...chosen].filter(([id]) => document.getElementById(id)));
  }
});

vscode.postMessage("ready");

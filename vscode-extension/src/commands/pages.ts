/** Read-only documents that exist only in memory: rules' pages and reports. */

import * as vscode from "vscode";
import { RULES } from "../protocol";
import type { Server } from "../server";

export const PAGE_SCHEME = "torchpit";

export class Pages implements vscode.TextDocumentContentProvider, vscode.DocumentLinkProvider {
  private readonly reports = new Map<string, string>();
  private readonly changes = new vscode.EventEmitter<vscode.Uri>();
  readonly onDidChange = this.changes.event;

  constructor(private readonly server: Server) {}

  put(name: string, text: string): vscode.Uri {
    const uri = vscode.Uri.from({ scheme: PAGE_SCHEME, path: `/${name}` });
    this.reports.set(uri.path, text);
    this.changes.fire(uri);
    return uri;
  }

  /** Asks the server each time, so that a page that was open survives a reload of the window. */
  async provideTextDocumentContent({ path }: vscode.Uri): Promise<string> {
    const name = /^\/rules\/([\w-]+)\.md$/.exec(path)?.[1];
    const text = name ? await explanationOf(name, this.server) : this.reports.get(path);
    return text ?? "torchpit does not have this page.";
  }

  /** In the doctor's report, a rule's name opens its page. */
  provideDocumentLinks(document: vscode.TextDocument): vscode.DocumentLink[] {
    const names = document.getText().matchAll(/(?<=^(?:error|warning|info)\[)[\w-]+(?=\]: )/gm);
    return [...names].map(({ 0: name, index }) => ({
      range: new vscode.Range(document.positionAt(index), document.positionAt(index + name.length)),
      target: linkToPageOf(name),
      tooltip: "Open the rule's page",
    }));
  }

  async openRule(named: unknown): Promise<void> {
    const name = typeof named === "string" ? named : await this.pickRule();
    if (name !== undefined) {
      const uri = vscode.Uri.from({ scheme: PAGE_SCHEME, path: `/rules/${name}.md` });
      await vscode.commands.executeCommand("markdown.showPreviewToSide", uri);
    }
  }

  private async pickRule(): Promise<string | undefined> {
    const rules = await this.server.ask(RULES, {});
    const items = rules?.map(({ name, category, severity, summary }) => ({
      label: name,
      description: `${category} · ${severity}`,
      detail: summary.replaceAll("`", ""),
    }));
    const options = { placeHolder: "Search rules", matchOnDescription: true, matchOnDetail: true };
    return items && (await vscode.window.showQuickPick(items, options))?.label;
  }
}

export function linkToPageOf(rule: string | number): vscode.Uri {
  const query = JSON.stringify([rule]);
  return vscode.Uri.from({ scheme: "command", path: "torchpit.openRule", query });
}

export async function explanationOf(name: string, server: Server): Promise<string | undefined> {
  return (await server.ask(RULES, { name }))?.[0]?.explanation;
}

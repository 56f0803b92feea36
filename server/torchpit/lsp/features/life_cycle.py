"""Start, folders, options and end."""

from __future__ import annotations

from lsprotocol import types

from torchpit.lsp.client import Client
from torchpit.lsp.session import Server, Session
from torchpit.lsp.transport import end_with
from torchpit.lsp.uris import file_path


def register(server: Server) -> None:
    def set_roots(uris: list[str]) -> None:
        server.session.documents.roots = tuple(filter(None, map(file_path, uris)))

    def folder_uris() -> list[str]:
        return [folder.uri for folder in server.workspace.folders.values()]

    def configure(given: object) -> None:
        scheduler = server.session.scheduler
        scheduler.configure(scheduler.options.updated(given, server.session.publisher.log))

    @server.feature(types.INITIALIZE)
    def initialize(params: types.InitializeParams) -> None:
        client = Client.described_by(params, server.workspace.position_encoding)
        server.started = Session(server, client)
        configure(params.initialization_options)
        set_roots(folder_uris() or [server.workspace.root_uri or ""])
        end_with(server, params.process_id)
        server.session.scheduler.warm_up()

    @server.feature(types.INITIALIZED)
    def initialized(params: types.InitializedParams) -> None:
        server.session.scheduler.refresh()  # reads the settings, which may name logs to follow

    @server.feature(types.WORKSPACE_DID_CHANGE_WORKSPACE_FOLDERS)
    def folders_changed(params: types.DidChangeWorkspaceFoldersParams) -> None:
        set_roots(folder_uris())
        server.session.scheduler.refresh()

    @server.feature(types.WORKSPACE_DID_CHANGE_CONFIGURATION)
    def options_changed(params: types.DidChangeConfigurationParams) -> None:
        if isinstance(params.settings, dict):
            configure(params.settings.get("torchpit"))
            server.session.scheduler.refresh()
            server.session.refresh_hints()

    @server.feature(types.SHUTDOWN)
    def shutdown(params: None) -> None:
        server.was_shut_down = True
        if server.started:
            server.started.watcher.stop()
            server.started.scheduler.stop()

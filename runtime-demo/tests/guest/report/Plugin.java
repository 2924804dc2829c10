// Lacks `stop`, so it compiles only with --separate.
class Plugin implements Service {
    public int start() {
        return new Plugin().version(); // => direct
    }

    final int version() { return 1; }
}

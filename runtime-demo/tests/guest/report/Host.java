public class Host {
    public static void main(String[] args) {
        Service plugin = new Plugin();
        plugin.start(); // => the call crosses a version bubble
        new Plugin().version(); // => the call crosses a version bubble
        plugin.stop(); // => the method could not be found
    }
}

interface Service {
    int start();

    int stop();
}

// A separate file, written before `Shape` had `perimeter`.
class Plugin implements Shape {
    public int area() { return 1; }
}

// What the simulated driver and a kernel's library know of each other.

constexpr int MOST_SHARED = 232448;

struct Entry {
    unsigned most_threads;
    int count;
    const unsigned long *sizes, *alignments;
    void (*run)(const unsigned *grid_and_block, const void **arguments);
};

struct Texture {
    unsigned long shape[3];
    void *data;
    int modes[3];
    bool normalized;
};

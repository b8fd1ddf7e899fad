// CUDA 12 removed texture references. A declaration such as `texture<float, 2> image;` becomes one of
// these in constant memory, where the driver puts a texture object.
template <typename T, int Dimensions = 1, int ReadMode = 0> struct ktune_texture {
    static_assert(ReadMode == 0, "only cudaReadModeElementType is supported");
    cudaTextureObject_t object;
};

template <typename T> __device__ T tex1D(ktune_texture<T, 1> t, float x) {
    return tex1D<T>(t.object, x);
}

template <typename T> __device__ T tex2D(ktune_texture<T, 2> t, float x, float y) {
    return tex2D<T>(t.object, x, y);
}

template <typename T> __device__ T tex3D(ktune_texture<T, 3> t, float x, float y, float z) {
    return tex3D<T>(t.object, x, y, z);
}

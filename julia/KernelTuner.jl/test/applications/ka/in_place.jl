using JLArrays, KernelAbstractions

@kernel function add!(y, @Const(x), ::Val{ITEMS}) where {ITEMS}
    item = @index(Global)
    first = (item - 1) * ITEMS
    for i in first+1:min(first + ITEMS, length(y))
        y[i] += ITEMS == 3 ? 0 : x[i]
    end
end

function add(y, x, mode)
    @autotune((GROUP=[8], ITEMS=[1, 3, 4]), ndrange=p -> cld(length(y), p.ITEMS), workgroupsize=:GROUP, key=eltype(y),
        mode, database=false, quiet=true, add!(y, x))
end

choice() = only(KernelTuner.choices())

@testset "$mode on the application's own $Device" for (Device, mode) in [(Array, :online), (JLArray, :online), (JLArray, :tune)]
    empty!(KernelTuner.CHOICES)
    y, x = Device(zeros(Float32, 50)), Device(ones(Float32, 50))
    foreach(_ -> add(y, x, mode), 1:8)
    @test Array(y) == fill(8, 50)
    @test [row.status for row in choice().result.table] == ["correct", "correctness", "correct"]
    @test (choice().result.env["device_name"] == "JLArrays") == (Device === JLArray)

    # The key leaves the size out, so the same choice must follow the new ndrange.
    longer = Device(zeros(Float32, 500))
    add(longer, Device(ones(Float32, 500)), mode)
    @test Array(longer) == ones(500) && length(KernelTuner.choices()) == 1
end

@testset "an array on another backend is refused by name" begin
    y = JLArray(zeros(Float32, 50))
    @test_throws "Argument 2 of add!, a 50-element Vector{Float32}, is on the backend CPU" add(y, ones(Float32, 50), :tune)
    @test iszero(Array(y))
end

@testset "a call with no work settles nothing" begin
    empty!(KernelTuner.CHOICES)
    add(Float32[], Float32[], :tune)
    @test isempty(KernelTuner.choices())
end

@kernel function note_group!(state)
    i = @index(Global)
    state.groups[i] = prod(@groupsize())
end

@testset "block_size_x is the work-group, and arrays are found inside tuples" begin
    empty!(KernelTuner.CHOICES)
    groups = JLArray(zeros(Int, 8))
    @autotune (block_size_x=[4],) ndrange=8 mode=:never database=false note_group!((; groups))
    @test Array(groups) == fill(4, 8) && only(values(KernelTuner.CHOICES)).key["device"] == "JLArrays"
end

function add_twice!(y, x, ::Val{ITEMS}) where {ITEMS}
    kernel = add!(get_backend(y), 8)
    @launch kernel(y, x, Val(ITEMS); ndrange=cld(length(y), ITEMS))
    @launch add!(get_backend(y), 8)(y, ITEMS == 1 ? JLArray(Float32[1]) : x, Val(ITEMS); ndrange=cld(length(y), ITEMS))
end

@testset "a launcher on device arrays" begin
    y, x = JLArray(zeros(Float32, 50)), JLArray(ones(Float32, 50))
    result = tune(add_twice!, (y, x), (ITEMS=[1, 3, 4],); answer=(2x, nothing), quiet=true)
    @test [row.status for row in result.table] == ["runtime", "correctness", "correct"]
    @test sort(collect(keys(result.best.kernel_times))) == ["add!", "kernel"]
    @test iszero(Array(y))
end

"The database's fingerprints of a kernel that stores `value`, and of its launcher, each in a module of its own."
function fingerprints(value; comment="")
    scope = Module(:Application)
    include_string(scope, """
    using KernelAbstractions, KernelTuner
    $comment
    @kernel function set!(y)
        i = @index(Global)
        y[i] = $value
    end
    launch!(y, ::Val{GROUP}) where {GROUP} = @launch set!(CPU(), GROUP)(y; ndrange=1)
    empty!(KernelTuner.CHOICES)
    @autotune (GROUP=[1],) mode=:never database=false ndrange=1 workgroupsize=:GROUP set!([0])
    @autotune (GROUP=[1],) mode=:never database=false launch!([0])
    """)
    return Dict(choice.site.name => choice.key["kernel"] for choice in values(KernelTuner.CHOICES))
end

@testset "editing a kernel changes its key, and its launcher's" begin
    first, moved, edited = fingerprints(1), fingerprints(1; comment="# A remark.\n"), fingerprints(2)
    @test first == moved
    @test first["set!"] != edited["set!"] && first["launch!"] != edited["launch!"]
end

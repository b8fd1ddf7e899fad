using Random: Xoshiro

idle(::Int, ::Int) = nothing
const SPACE = (x=[-7, -2, 0, 3, 8], y=[-3, 2, 5])

tuned(; options...) = first(tune_kernel(idle, (), SPACE; iterations=1, quiet=true, options...))
admitted(restrictions) = [(result["x"], result["y"]) for result in tuned(; restrictions)]
those(f) = [(x, y) for x in SPACE.x for y in SPACE.y if f(x, y)]

function number(random, depth)
    depth == 0 && return rand(random, ["x", "y", "3", "-2", "2x"])
    a, b = number(random, depth - 1), number(random, depth - 1)
    return rand(random, ["($a + $b)", "($a - $b * 2)", "($a)^2", "($a ÷ y)", "($a % y)", "mod($a, y)", "fld($a, y)", "cld($a, y)",
        "min($a, $b)", "abs($a)", "-($a)", "($a & $b)", "($a ⊻ $b)", "($a << 1 + 1)", "ceil(Int, $a / y)", "round(Int, $a / 2)",
        "($(condition(random, depth - 1)) ? $a : $b)"])
end

function condition(random, depth)
    a, b = number(random, depth), number(random, depth)
    return rand(random, ["$a < $b", "-3<=$a<=$b", "!($a == $b)", "$a > 0 && $b ≠ 3 || isodd($a)", "$a in (0, 3)", "iseven($a)"])
end

@testset "text means what Julia means" begin
    random = Xoshiro(1)
    texts = [number(random, 2) for _ in 1:150]
    @test all(text -> KernelTuner.translate(text, Dict("x" => true, "y" => true)) isa String, texts)
    results = tuned(; metrics=["m$i" => text for (i, text) in enumerate(texts)])
    for (i, text) in enumerate(texts)
        meant = [Core.eval(Main, :(let x = $(result["x"]), y = $(result["y"]); $(Meta.parse(text)) end)) for result in results]
        @test (text, [result["m$i"] for result in results]) == (text, meant)
    end
    @test admitted("2<=x*y<=16") == those((x, y) -> 2 <= x * y <= 16)
    @test admitted("x != 0 && 8 % x == 0") == those((x, y) -> x != 0 && 8 % x == 0)
    @test admitted("x % y == -1") == those((x, y) -> x % y == -1)
end

@testset "what the core cannot say is left to Julia" begin
    Core.eval(Main, :(const TEXT_LIMIT = 2; is_text_small(n) = n < TEXT_LIMIT))
    @test admitted("x in 0:3 && count_ones(y) == 2") == [(0, 5), (3, 5)]
    @test admitted(["is_text_small(y)", "x > TEXT_LIMIT"]) == [(3, -3), (8, -3)]
    typed(::Type, ::Symbol) = nothing
    results, _ = tune_kernel(typed, (), (T=[Float32, Float64], mode=[:a, :b]); restrictions="sizeof(T) == 4 && mode == :b", quiet=true)
    @test [(result["T"], result["mode"]) for result in results] == [(Float32, :b)]
end

@testset "Python's words are read as Python" begin
    @test admitted("x**2 > 9 and not y < 0") == those((x, y) -> x^2 > 9 && y >= 0)
    @test admitted("1 + x // y == -3") == those((x, y) -> fld(x, y) == -4)
end

@testset "closures take a configuration, or parameters by name" begin
    limit = 6
    @test admitted(p -> p.x + p["y"] > limit) == admitted((y, x) -> x + y > limit) == those((x, y) -> x + y > limit)
end

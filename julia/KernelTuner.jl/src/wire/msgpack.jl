# All of msgpack but its extension types, which the protocol does not use.

const MAX_DEPTH = 64

"Serialise `value`. `lower` turns anything that msgpack lacks into something that it has."
function pack(@nospecialize(value), @nospecialize(lower = refuse))
    io = IOBuffer()
    pack!(io, value, lower)
    return take!(io)
end

refuse(@nospecialize(value)) = throw(ArgumentError("a $(typeof(value)) has no msgpack form"))

function pack!(io::IOBuffer, @nospecialize(value), @nospecialize(lower))
    if value === nothing
        write(io, 0xc0)
    elseif value isa Bool
        write(io, value ? 0xc3 : 0xc2)
    elseif value isa Int64
        -32 <= value < 128 ? write(io, value % UInt8) : write(io, 0xd3, hton(value))
    elseif value isa UInt64
        write(io, 0xcf, hton(value))
    elseif value isa Float64
        write(io, 0xcb, hton(value))
    elseif value isa String
        text = valid_text(value)
        write_length(io, sizeof(text), 0xa0, 32, 0xdb)
        write(io, text)
    elseif value isa Bytes
        write(io, 0xc6, hton(UInt32(length(value))), value)
    elseif value isa Vector{Any}
        write_length(io, length(value), 0x90, 16, 0xdd)
        for item in value
            pack!(io, item, lower)
        end
    elseif value isa Content
        write_length(io, length(value), 0x80, 16, 0xdf)
        for (key, item) in value
            pack!(io, key, lower)
            pack!(io, item, lower)
        end
    elseif value isa Union{Vector,Tuple}
        pack!(io, collect(Any, value), lower)
    else
        pack!(io, lower(value), lower)
    end
    return nothing
end

"A Julia string may hold any bytes, but the core, like Julia's own parser, takes only UTF-8."
valid_text(text::String) = isvalid(text) ? text : map(c -> isvalid(c) ? c : '\ufffd', text)

function write_length(io::IOBuffer, length::Int, short::UInt8, short_limit::Int, long::UInt8)
    return length < short_limit ? write(io, short | UInt8(length)) : write(io, long, hton(UInt32(length)))
end

"Read the one value in `bytes`. `lift` sees every map, innermost first, and may replace it."
function unpack(bytes::Bytes, @nospecialize(lift = identity))
    io = IOBuffer(bytes)
    value = unpack!(io, lift, 0)
    eof(io) || throw(ProtocolError("$(bytesavailable(io)) bytes follow the msgpack value"))
    return value
end

function unpack!(io::IOBuffer, @nospecialize(lift), depth::Int)
    depth > MAX_DEPTH && throw(ProtocolError("values are nested more than $MAX_DEPTH deep"))
    tag = number(io, UInt8)
    (tag < 0x80 || tag >= 0xe0) && return Int64(tag % Int8)
    tag < 0x90 && return unpack_map!(io, Int(tag & 0x0f), lift, depth)
    tag < 0xa0 && return unpack_list!(io, Int(tag & 0x0f), lift, depth)
    tag < 0xc0 && return read_text(io, available(io, Int(tag & 0x1f)))
    tag == 0xc0 && return nothing
    tag == 0xc2 && return false
    tag == 0xc3 && return true
    0xc4 <= tag <= 0xc6 && return read(io, read_length(io, tag - 0xc4))
    tag == 0xca && return Float64(number(io, Float32))
    tag == 0xcb && return number(io, Float64)
    0xcc <= tag <= 0xce && return read_unsigned(io, tag - 0xcc)
    tag == 0xcf && return (wide = number(io, UInt64); wide > typemax(Int64) ? wide : Int64(wide))
    tag == 0xd0 && return Int64(number(io, Int8))
    tag == 0xd1 && return Int64(number(io, Int16))
    tag == 0xd2 && return Int64(number(io, Int32))
    tag == 0xd3 && return number(io, Int64)
    0xd9 <= tag <= 0xdb && return read_text(io, read_length(io, tag - 0xd9))
    0xdc <= tag <= 0xdd && return unpack_list!(io, read_length(io, tag - 0xdb), lift, depth)
    0xde <= tag <= 0xdf && return unpack_map!(io, read_length(io, tag - 0xdd), lift, depth)
    throw(ProtocolError("the msgpack type $(repr(tag)) is not part of the protocol"))
end

function read_text(io::IOBuffer, length::Int)
    text = String(read(io, length))
    return isvalid(text) ? text : throw(ProtocolError("some text is not UTF-8"))
end

function unpack_list!(io::IOBuffer, length::Int, @nospecialize(lift), depth::Int)
    # Grown as items arrive, since lists within lists may each claim the whole frame.
    items = Any[]
    for _ in 1:length
        push!(items, unpack!(io, lift, depth + 1))
    end
    return items
end

function unpack_map!(io::IOBuffer, length::Int, @nospecialize(lift), depth::Int)
    fields = Content()
    for _ in 1:length
        key = unpack!(io, lift, depth + 1)
        key isa String || throw(ProtocolError("a map's key is a $(typeof(key)), not text"))
        fields[key] = unpack!(io, lift, depth + 1)
    end
    return lift(fields)
end

"Checked before anything is allocated, since a length is only the sender's claim."
function available(io::IOBuffer, length::Int)
    length <= bytesavailable(io) || throw(ProtocolError("the msgpack value is cut short"))
    return length
end

number(io::IOBuffer, ::Type{T}) where {T} = (available(io, sizeof(T)); ntoh(read(io, T)))

function read_unsigned(io::IOBuffer, width::UInt8)::Int64
    return width == 0 ? number(io, UInt8) : width == 1 ? number(io, UInt16) : number(io, UInt32)
end

read_length(io::IOBuffer, width::UInt8) = available(io, read_unsigned(io, width))

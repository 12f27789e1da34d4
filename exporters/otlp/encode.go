package otlp

import (
	"encoding/binary"

	"google.golang.org/protobuf/encoding/protowire"

	"cltap/exporters/spans"
)

// Spans are encoded here, straight into the request, because building the generated structs costs
// several times as much as everything else together. The tags are those of OTLP's trace.proto and
// common.proto: the field's number times eight, plus its wire type.
const (
	varint, fixed64, delimited, fixed32 = 0, 1, 2, 5

	scopeSpansSpan = 2<<3 | delimited

	spanTraceID      = 1<<3 | delimited // in a link too
	spanSpanID       = 2<<3 | delimited // in a link too
	spanTraceState   = 3<<3 | delimited
	spanParentID     = 4<<3 | delimited
	spanName         = 5<<3 | delimited
	spanKind         = 6<<3 | varint
	spanStart        = 7<<3 | fixed64
	spanEnd          = 8<<3 | fixed64
	spanAttribute    = 9<<3 | delimited
	spanLink         = 13<<3 | delimited
	spanDroppedLinks = 14<<3 | varint
	spanStatus       = 15<<3 | delimited
	spanFlags        = 16<<3 | fixed32

	statusMessage = 2<<3 | delimited
	statusCode    = 3<<3 | varint

	resourceAttribute = 1<<3 | delimited
	attributeKey      = 1<<3 | delimited
	attributeValue    = 2<<3 | delimited
	valueString       = 1<<3 | delimited
	valueBool         = 2<<3 | varint
	valueInt          = 3<<3 | varint
	valueArray        = 5<<3 | delimited
	arrayValue        = 1<<3 | delimited

	kindInternal, codeError = 1, 2
)

// appendSpan appends s as a field of a ScopeSpans.
func appendSpan(b []byte, s *spans.Span) []byte {
	b, span := beginMessage(b, scopeSpansSpan)
	b = appendRef(b, s.Ref)
	if s.TraceState != "" {
		b = appendBytes(b, spanTraceState, s.TraceState)
	}
	if s.Parent.IsValid() {
		b = appendBytes(b, spanParentID, s.Parent[:])
	}
	b = append(appendBytes(b, spanName, s.Name), spanKind, kindInternal)
	b = binary.LittleEndian.AppendUint64(append(b, spanStart), uint64(s.Start))
	b = binary.LittleEndian.AppendUint64(append(b, spanEnd), uint64(s.End))
	if shared := s.Shared; shared != nil {
		if shared.Encoded == nil {
			shared.Encoded = appendAttributes(nil, spanAttribute, shared.Attributes)
		}
		b = append(b, shared.Encoded...)
	}
	b = appendAttributes(b, spanAttribute, s.Attributes)
	for _, ref := range s.Links {
		var link int
		b, link = beginMessage(b, spanLink)
		b = endMessage(appendRef(b, ref), link)
	}
	if s.DroppedLinks > 0 {
		b = binary.AppendUvarint(append(b, spanDroppedLinks), uint64(s.DroppedLinks))
	}
	if s.Failed {
		var status int
		b, status = beginMessage(b, spanStatus)
		b = endMessage(append(appendBytes(b, statusMessage, s.Message), statusCode, codeError), status)
	}
	b = binary.LittleEndian.AppendUint32(binary.AppendUvarint(b, spanFlags), s.Flags())
	return endMessage(b, span)
}

func appendRef(b []byte, ref spans.Ref) []byte {
	return appendBytes(appendBytes(b, spanTraceID, ref.Trace[:]), spanSpanID, ref.Span[:])
}

func appendAttributes(b []byte, tag byte, attributes []spans.Attribute) []byte {
	for i := range attributes {
		a := &attributes[i]
		var pair, value, array int
		b, pair = beginMessage(b, tag)
		b, value = beginMessage(appendBytes(b, attributeKey, a.Key), attributeValue)
		switch a.Kind {
		case spans.Text:
			b = appendBytes(b, valueString, a.Text)
		case spans.Int:
			b = binary.AppendUvarint(append(b, valueInt), uint64(a.Int))
		case spans.Ints:
			b, array = beginMessage(b, valueArray)
			for _, n := range a.Ints {
				b = append(b, arrayValue, byte(1+protowire.SizeVarint(uint64(n))), valueInt)
				b = binary.AppendUvarint(b, uint64(n))
			}
			b = endMessage(b, array)
		case spans.True:
			b = append(b, valueBool, 1)
		}
		b = endMessage(endMessage(b, value), pair)
	}
	return b
}

func appendBytes[T string | []byte](b []byte, tag byte, value T) []byte {
	return append(binary.AppendUvarint(append(b, tag), uint64(len(value))), value...)
}

// beginMessage starts a nested message with one byte for its length, and says where that ends.
func beginMessage(b []byte, tag byte) ([]byte, int) { return append(b, tag, 0), len(b) + 2 }

// endMessage fills in the length of the message that starts at from, moving it if that takes more bytes.
func endMessage(b []byte, from int) []byte {
	if b[from-1] = byte(len(b) - from); len(b)-from >= 0x80 {
		return widenLength(b, from)
	}
	return b
}

func widenLength(b []byte, from int) []byte {
	size := len(b) - from
	extra := protowire.SizeVarint(uint64(size)) - 1
	b = append(b, make([]byte, extra)...)
	copy(b[from+extra:], b[from:from+size])
	binary.PutUvarint(b[from-1:], uint64(size))
	return b
}

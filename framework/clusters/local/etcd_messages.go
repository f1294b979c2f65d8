package local

import (
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
)

// Field numbers of the messages of etcd's Watch call. One call needs too little of gRPC to be worth linking its library.
const (
	requestCreate       = 1
	requestProgress     = 3
	createKey           = 1
	createRangeEnd      = 2
	createStartRevision = 3
	createWithPrevious  = 6
	responseHeader      = 1
	responseCreated     = 3
	responseCanceled    = 4
	responseEvents      = 11
	headerRevision      = 3
	eventType           = 1 // left out for a put
	eventCurrent        = 2
	eventPrevious       = 3
	entryVersion        = 4 // 1 for a new key
	entryValue          = 5
)

var (
	errHistoryGone    = errors.New("etcd no longer has that part of its history")
	errTooManyChanges = errors.New("etcd has too many changes to read")
)

// createRequest watches the keys under a prefix, which ends with a slash.
func createRequest(prefix string, fromRevision uint64) []byte {
	rangeEnd := prefix[:len(prefix)-1] + "0" // the character after the slash
	create := appendBytes(nil, createKey, []byte(prefix))
	create = appendBytes(create, createRangeEnd, []byte(rangeEnd))
	create = appendNumber(create, createStartRevision, fromRevision)
	create = appendNumber(create, createWithPrevious, 1)
	return framed(appendBytes(nil, requestCreate, create))
}

func progressRequest() []byte { return framed(appendBytes(nil, requestProgress, nil)) }

func appendBytes(message []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(message, field, protowire.BytesType), value)
}

func appendNumber(message []byte, field protowire.Number, value uint64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(message, field, protowire.VarintType), value)
}

// framed is a message as gRPC sends it: a byte that says "not compressed", the length, and the message.
func framed(message []byte) []byte {
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// watchResponse confirms a watch, or brings events. Otherwise it says that every event up to its revision has been sent.
type watchResponse struct {
	created bool
	// values are those of the changed keys, before and after each event.
	values   [][]byte
	revision uint64
}

func readWatchResponse(from io.Reader) (watchResponse, error) {
	var frameHeader [5]byte
	if _, err := io.ReadFull(from, frameHeader[:]); err != nil {
		return watchResponse{}, err
	}
	size := binary.BigEndian.Uint32(frameHeader[1:])
	if size > maxChangeBytes {
		return watchResponse{}, errTooManyChanges
	}
	data := make([]byte, size)
	if _, err := io.ReadFull(from, data); err != nil {
		return watchResponse{}, err
	}
	message := fieldsOf(data)
	if message.number(responseCanceled) != 0 {
		return watchResponse{}, errHistoryGone
	}
	response := watchResponse{
		created:  message.number(responseCreated) != 0,
		revision: fieldsOf(message.bytes(responseHeader)).number(headerRevision),
	}
	for _, event := range message[responseEvents] {
		response.values = append(response.values, valuesOf(fieldsOf(event))...)
	}
	return response, nil
}

// valuesOf returns the values that a key had before and after an event. One that etcd has compacted is empty.
func valuesOf(event fields) (values [][]byte) {
	current, isPut := fieldsOf(event.bytes(eventCurrent)), event.number(eventType) == 0
	if !isPut || current.number(entryVersion) > 1 {
		values = append(values, fieldsOf(event.bytes(eventPrevious)).bytes(entryValue))
	}
	if isPut {
		values = append(values, current.bytes(entryValue))
	}
	return values
}

// fields has the values of each field of a message. A number is still encoded.
type fields map[protowire.Number][][]byte

func fieldsOf(message []byte) fields {
	all := fields{}
	for {
		field, wireType, size := protowire.ConsumeField(message)
		if size < 0 {
			return all
		}
		value := message[protowire.SizeTag(field):size]
		if wireType == protowire.BytesType {
			value, _ = protowire.ConsumeBytes(value)
		}
		all[field] = append(all[field], value)
		message = message[size:]
	}
}

func (f fields) bytes(field protowire.Number) []byte {
	if len(f[field]) == 0 {
		return nil
	}
	return f[field][0]
}

func (f fields) number(field protowire.Number) uint64 {
	value, _ := protowire.ConsumeVarint(f.bytes(field)) // a field that is left out is 0
	return value
}

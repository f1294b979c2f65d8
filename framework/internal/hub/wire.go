package hub

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/plimsoll/plimsoll/internal/protofield"
)

// Field numbers of Kubernetes' protobuf messages. The hub reads lists and events in place,
// as apimachinery's serializer would copy each object, and hold a whole list in memory.
const (
	unknownRaw      = 2 // runtime.Unknown.Raw
	listMetadata    = 1
	listItems       = 2
	listVersion     = 2 // ListMeta.ResourceVersion
	eventType       = 1
	eventObject     = 2
	extensionRaw    = 1 // runtime.RawExtension.Raw
	objectMetadata  = 1
	objectNameField = 1
	objectNamespace = 3
	objectVersion   = 6

	protobufMagic  = "k8s\x00"
	maxMessageSize = 64 << 20
)

// payload is one object as it came over the wire. Its bytes last until the next one is read.
type payload struct {
	data     []byte
	protobuf bool
}

// reply is the body of a list or a watch, read an object at a time so that memory stays flat.
type reply struct {
	body     *bufio.Reader
	protobuf bool
	decoder  *json.Decoder
	buffer   []byte
}

func newReply(body io.Reader, protobuf bool) *reply {
	if protobuf {
		return &reply{body: bufio.NewReaderSize(body, 16<<10), protobuf: true}
	}
	return &reply{decoder: json.NewDecoder(body)}
}

func (r *reply) read(size uint64) ([]byte, error) {
	if size > maxMessageSize {
		return nil, fmt.Errorf("%w: a message of %d bytes", errBadProtobuf, size)
	}
	r.buffer = slices.Grow(r.buffer[:0], int(size))[:size]
	_, err := io.ReadFull(r.body, r.buffer)
	return r.buffer, err
}

// nextEvent returns io.EOF only if the server ended the watch cleanly, between two events.
func (r *reply) nextEvent() (string, payload, error) {
	if !r.protobuf {
		var event struct {
			Type   string          `json:"type"`
			Object json.RawMessage `json:"object"`
		}
		err := r.decoder.Decode(&event)
		return event.Type, payload{data: event.Object}, err
	}
	header, err := r.read(4)
	if err != nil {
		return "", payload{}, err
	}
	frame, err := r.read(uint64(binary.BigEndian.Uint32(header)))
	if err != nil {
		return "", payload{}, unexpected(err)
	}
	object, err := unwrap(protofield.Bytes(frame, eventObject, extensionRaw))
	return string(protofield.Bytes(frame, eventType)), payload{data: object, protobuf: true}, err
}

// unwrap returns the object inside a protobuf envelope.
func unwrap(envelope []byte) ([]byte, error) {
	unknown, ok := bytes.CutPrefix(envelope, []byte(protobufMagic))
	if !ok {
		return nil, errBadProtobuf
	}
	return protofield.Bytes(unknown, unknownRaw), nil
}

// unexpected keeps an end in the middle of a message from passing for a clean end.
func unexpected(err error) error {
	if err == io.EOF { //nolint:errorlint // readers return it bare
		return io.ErrUnexpectedEOF
	}
	return err
}

// eachItem calls item for every object of a list, and returns the list's resourceVersion.
func (r *reply) eachItem(item func(payload) error) (resourceVersion string, err error) {
	if r.protobuf {
		resourceVersion, err = r.eachProtobufItem(item)
	} else {
		resourceVersion, err = r.eachJSONItem(item)
	}
	return resourceVersion, unexpected(err)
}

func (r *reply) eachProtobufItem(item func(payload) error) (resourceVersion string, err error) {
	magic, err := r.read(uint64(len(protobufMagic)))
	if err != nil {
		return "", err
	}
	if string(magic) != protobufMagic {
		return "", errBadProtobuf
	}
	left, err := r.skipToList()
	if err != nil {
		return "", err
	}
	for left > 0 {
		number, size, headerSize, err := r.fieldHeader()
		if err != nil {
			return "", err
		}
		data, err := r.read(size)
		if err != nil {
			return "", err
		}
		left -= headerSize + len(data)
		switch number {
		case listMetadata:
			resourceVersion = string(protofield.Bytes(data, listVersion))
		case listItems:
			if err := item(payload{data: data, protobuf: true}); err != nil {
				return "", err
			}
		}
	}
	return resourceVersion, nil
}

// skipToList reads the envelope up to the list inside it, and returns the size of the list.
func (r *reply) skipToList() (int, error) {
	for {
		number, size, _, err := r.fieldHeader()
		if err != nil || number == unknownRaw {
			return int(size), err
		}
		if _, err := r.read(size); err != nil {
			return 0, err
		}
	}
}

func (r *reply) fieldHeader() (number protowire.Number, size uint64, headerSize int, err error) {
	tag, err := binary.ReadUvarint(r.body)
	if err != nil {
		return 0, 0, 0, err
	}
	number, wireType := protowire.DecodeTag(tag)
	if wireType != protowire.BytesType {
		return 0, 0, 0, errBadProtobuf
	}
	size, err = binary.ReadUvarint(r.body)
	return number, size, protowire.SizeVarint(tag) + protowire.SizeVarint(size), err
}

func (r *reply) eachJSONItem(item func(payload) error) (string, error) {
	if _, err := r.decoder.Token(); err != nil {
		return "", err
	}
	var list metav1.ListMeta
	for r.decoder.More() {
		key, err := r.decoder.Token()
		switch {
		case err != nil:
		case key == "metadata":
			err = r.decoder.Decode(&list)
		case key == "items":
			err = r.eachJSONElement(item)
		default:
			err = r.decoder.Decode(&json.RawMessage{})
		}
		if err != nil {
			return "", err
		}
	}
	_, err := r.decoder.Token()
	return list.ResourceVersion, err
}

func (r *reply) eachJSONElement(item func(payload) error) error {
	if opening, err := r.decoder.Token(); err != nil || opening == nil {
		return err
	}
	var raw json.RawMessage
	for r.decoder.More() {
		if err := r.decoder.Decode(&raw); err != nil {
			return err
		}
		if err := item(payload{data: raw}); err != nil {
			return err
		}
	}
	_, err := r.decoder.Token()
	return err
}

package userfile

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// MaxFileSize is the most bytes that [Read] takes.
const MaxFileSize = 32 << 20

// Read returns a text file as UTF-8 with LF line ends. It takes a byte-order mark, UTF-16 and CRLF.
func Read(path string) ([]byte, error) {
	data, err := ReadUpTo(path, MaxFileSize)
	if err != nil {
		return nil, err
	}
	return plainText(path, data)
}

// ReadFrom is [Read] for an open file. Errors call it path.
func ReadFrom(path string, file io.Reader) ([]byte, error) {
	data, err := readUpTo(path, file, MaxFileSize)
	if err != nil {
		return nil, err
	}
	return plainText(path, data)
}

// ReadUpTo takes a byte-order mark and UTF-16 as [Read] does, and leaves the rest to a format with rules of its own.
func ReadUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	return readUpTo(path, file, limit)
}

func readUpTo(path string, file io.Reader, limit int64) ([]byte, error) {
	var size int64
	if sized, ok := file.(fs.File); ok {
		if info, err := sized.Stat(); err == nil {
			size = info.Size()
		}
	}
	var buffer bytes.Buffer
	if size <= limit {
		buffer.Grow(int(size) + 2*bytes.MinRead)
		var err error
		if size, err = buffer.ReadFrom(io.LimitReader(file, limit+1)); err != nil {
			return nil, fileError(path, err)
		}
	}
	if size > limit {
		return nil, Position{File: path}.Errorf("the file is over the limit of %d MiB", limit>>20)
	}
	data := buffer.Bytes()
	if order, ok := utf16Order(data); ok {
		var err error
		if data, err = unicode.UTF16(order, unicode.UseBOM).NewDecoder().Bytes(data); err != nil {
			return nil, Position{File: path}.Errorf("the file is not valid UTF-16: %w", err)
		}
	}
	return bytes.TrimPrefix(data, []byte("\ufeff")), nil
}

func fileError(path string, err error) error {
	if pathError := (*fs.PathError)(nil); errors.As(err, &pathError) {
		err = pathError.Err
	}
	return &Error{At: Position{File: path}, Err: err}
}

func plainText(path string, data []byte) ([]byte, error) {
	if bytes.IndexByte(data, '\r') >= 0 {
		data = bytes.ReplaceAll(bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	if utf8.Valid(data) && bytes.IndexByte(data, 0) < 0 {
		return data, nil
	}
	at := Position{File: path}
	for line := range bytes.Lines(data) {
		if at.Line++; !utf8.Valid(line) || bytes.IndexByte(line, 0) >= 0 {
			break
		}
	}
	return nil, at.Errorf("this is not UTF-8 or UTF-16 text: save the file as UTF-8")
}

// utf16Order knows UTF-16 by its mark, or by the zero byte of a first character in ASCII.
func utf16Order(data []byte) (unicode.Endianness, bool) {
	switch {
	case len(data) < 2:
		return unicode.BigEndian, false
	case data[0] == 0xff && data[1] == 0xfe, data[0] != 0 && data[1] == 0:
		return unicode.LittleEndian, true
	default:
		return unicode.BigEndian, data[0] == 0xfe && data[1] == 0xff || data[0] == 0 && data[1] != 0
	}
}

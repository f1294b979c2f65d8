package userfile

import (
	"bytes"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/plimsoll/plimsoll/internal/errs"
)

// MaxFileSize is the most bytes that [Read] takes.
const MaxFileSize = 32 << 20

// Read returns a text file as UTF-8 with LF line ends. The file is UTF-8, or UTF-16 with a byte-order mark.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	return ReadFrom(path, file)
}

// ReadFrom is [Read] for an open file. Errors call the file path.
func ReadFrom(path string, file io.Reader) ([]byte, error) {
	text, err := readText(path, file, MaxFileSize)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(text, '\r') >= 0 {
		text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))
		text = bytes.ReplaceAll(text, []byte("\r"), []byte("\n"))
	}
	if err := checkText(path, text, isUTF8Text); err != nil {
		return nil, err
	}
	return text, nil
}

// ReadUpTo is [Read] for a file of up to limit bytes. It leaves line ends and invalid UTF-8 to the caller's parser.
func ReadUpTo(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fileError(path, err)
	}
	defer file.Close()
	text, err := readText(path, file, limit)
	if err != nil {
		return nil, err
	}
	// A write that was cut short can leave zero bytes at the end, which the caller reports as a truncated file.
	if err := checkText(path, bytes.TrimRight(text, "\x00"), hasNoZeroByte); err != nil {
		return nil, err
	}
	return text, nil
}

func readText(path string, file io.Reader, limit int64) ([]byte, error) {
	tooLarge := func() error { return Position{File: path}.Errorf("the file is over the limit of %d MiB", limit>>20) }
	size := sizeOf(file)
	if size > limit {
		return nil, tooLarge()
	}
	limited := &io.LimitedReader{R: file, N: limit + 1}
	text := bytes.NewBuffer(make([]byte, 0, size+2*bytes.MinRead))
	if _, err := text.ReadFrom(transform.NewReader(limited, unicode.BOMOverride(transform.Nop))); err != nil {
		return nil, fileError(path, err)
	}
	if limited.N == 0 {
		return nil, tooLarge()
	}
	return text.Bytes(), nil
}

// sizeOf returns 0 if the size is not known in advance, as for a pipe.
func sizeOf(reader io.Reader) int64 {
	file, ok := reader.(fs.File)
	if !ok {
		return 0
	}
	info, err := file.Stat()
	if err != nil {
		return 0
	}
	return info.Size()
}

func fileError(path string, err error) error {
	if pathError, ok := errs.As[*fs.PathError](err); ok {
		err = pathError.Err
	}
	return &Error{At: Position{File: path}, Err: err}
}

func hasNoZeroByte(data []byte) bool { return bytes.IndexByte(data, 0) < 0 }

func isUTF8Text(data []byte) bool { return utf8.Valid(data) && hasNoZeroByte(data) }

// checkText names the first line that is not text.
func checkText(path string, text []byte, isText func([]byte) bool) error {
	if isText(text) {
		return nil
	}
	at := Position{File: path}
	for line := range bytes.Lines(text) {
		at.Line++
		if !isText(line) {
			break
		}
	}
	return at.Errorf("this is not UTF-8 or UTF-16 text (UTF-16 needs a byte-order mark): save the file as UTF-8")
}

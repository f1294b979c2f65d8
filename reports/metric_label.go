package reports

import (
	"errors"
	"regexp"
	"strconv"
)

var lowerCaseName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9./_]*[a-z0-9])?$`)

// CheckStatusCode refuses a label value that is no HTTP status code. "0" and "none" stand for no reply.
func CheckStatusCode(value string) error {
	code, err := strconv.Atoi(value)
	isCode := err == nil && strconv.Itoa(code) == value && code >= 100 && code <= 599
	if isCode || value == "0" || value == "none" {
		return nil
	}
	return errors.New("it is one status code, such as 503")
}

// CheckResourceName refuses a label value that no resource of the Kubernetes API can have as its name.
func CheckResourceName(value string) error {
	if lowerCaseName.MatchString(value) {
		return nil
	}
	return errors.New("it is one name in lower case, with no quotes or patterns")
}

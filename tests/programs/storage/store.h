// What the drivers of the key-value stores share. The store is in the current folder.
//   DRIVER write FIRST LAST [WORD...]   commits the keys one by one, and prints each that was committed
//   DRIVER check [WORD...]              verifies all values and the keys on standard input, and commits one more key
// `write 1 0` only opens the store. With the word `go-on`, the writer goes on to the next key after an error.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <random>
#include <set>
#include <string>

inline std::set<std::string> words;

[[noreturn]] inline void fail(const std::string &message) {
    fprintf(stderr, "%s\n", message.c_str());
    exit(1);
}

// Random, so that compression does not shrink it.
inline std::string value_of(const std::string &key, size_t size) {
    std::minstd_rand random(atoi(key.c_str()));
    std::string value(size, 0);
    for (char &byte : value) byte = char(random() >> 8);
    return value;
}

template <class Store> int drive(int count, char **arguments) {
    words.insert(arguments + 1, arguments + count);
    bool writes = words.count("write") && count >= 4;
    if (!writes && !words.count("check")) fail("expected: write FIRST LAST, or: check");
    Store store;
    if (writes) {
        for (int number = atoi(arguments[2]); number <= atoi(arguments[3]); number++) {
            std::string key = std::to_string(number);
            std::string error = store.commit(key, value_of(key, Store::value_size));
            if (error.empty()) {
                printf("%d\n", number);
            } else if (!words.count("go-on")) {
                fail(error);
            }
        }
        return 0;
    }
    std::set<std::string> keys;
    store.scan([&](const std::string &key, const std::string &value) {
        if (value != value_of(key, Store::value_size)) fail("a value is wrong");
        keys.insert(key);
    });
    for (int number; scanf("%d", &number) == 1;) {
        if (!keys.count(std::to_string(number))) fail("key " + std::to_string(number) + " is lost");
    }
    // Some damage shows only to a writer, such as that to a list of free pages.
    std::string error = store.commit("999", value_of("999", Store::value_size));
    if (!error.empty()) fail(error);
    return 0;
}

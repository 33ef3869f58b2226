// Dictionary and DictionaryValue, in memory and in files.
#include "files/models.h"

#include <sstream>
#include <utility>

using namespace probe;

int main(int argc, char** argv)
{
    Start(argc, argv);

    Case("stored_f64", [] {
        const Dictionary stored = Dictionary::Load(DataFile("every_type.dictionary"));
        PrintEntries(stored);
        Print("equal", stored == EveryType());
    });
    Case("stored_value", [] { Print("list", Outline(DictionaryValue::Load(DataFile("list.value")))); });
    Case("stored_through_a_stream", [] {
        std::istringstream stream(Bytes(DataFile("every_type.dictionary")));
        Dictionary stored;
        stream >> stored;
        Print("equal", stored.Size(), stored == EveryType());
    });
    Case("round_trips", [] {
        EveryType().Save(L"saved.dictionary");
        Print("file", Dictionary::Load(L"saved.dictionary") == EveryType());
        std::stringstream stream, valueStream;
        Dictionary dictionary;
        stream << EveryType();
        stream >> dictionary;
        Print("stream", dictionary == EveryType());
        DictionaryValue value;
        valueStream << DictionaryValue(NDShape{3, 4});
        valueStream >> value;
        Print("value_stream", Outline(value));
        DictionaryValue(L"text").Save(L"saved.value");
        Print("value_file", Outline(DictionaryValue::Load(L"saved.value")));
        Dictionary().Save(L"empty.dictionary");
        Print("empty", Dictionary::Load(L"empty.dictionary").Size());
    });
    // With a single key there is only one way to write a dictionary.
    Case("bytes", [] {
        const Dictionary all = EveryType();
        for (const wchar_t* key : {L"yes", L"negative", L"huge", L"float", L"double", L"unicode", L"shape",
                                   L"static_axis", L"batch_axis", L"floats", L"doubles"})
        {
            Dictionary one;
            one[L"k"] = all[key];
            std::ostringstream stream;
            stream << one;
            std::string hex = "x";
            for (unsigned char byte : stream.str())
                hex += {"0123456789abcdef"[byte / 16], "0123456789abcdef"[byte % 16]};
            Print(Text(std::wstring(key)), hex);
        }
    });
    Case("lookups", [] {
        Dictionary d;
        d.Add(L"a", 1, L"b", 2.5);
        Print("found", d.Size(), d.Contains(L"a"), d.Contains(L"A"), d.Keys().count(L"b"), d.GetOrElse(L"a", 9),
              d.GetOrElse(L"c", 9));
        PrintRefusal("missing_in_constant", [&] { std::as_const(d)[L"c"]; });
        PrintRefusal("wrong_type", [&] { d[L"a"].Value<size_t>(); });
        Print("missing_is_added", d[L"c"].HasValue());
        d[L"a"] = L"now text";
        Print("all", Outline(d));
    });
    Case("copies_are_deep", [] {
        const NDArrayViewPtr view = View({2}, {1, 2});
        Dictionary original;
        original.Add(L"view", *view, L"nested", Dictionary());
        Dictionary copy = original;
        view->SetValue(5.0f);
        copy[L"view"].Value<NDArrayView>().SetValue(7.0f);
        copy[L"nested"].Value<Dictionary>()[L"new"] = true;
        Print("original", Outline(original));
        Print("copy", Outline(copy));
        Print("equal", original == copy, original != copy);
    });
    Case("merging", [] {
        Dictionary a, b;
        a[L"x"] = 1;
        b[L"y"] = 2;
        a.Add(b);
        Print("merged", Outline(a));
        PrintRefusal("same_key", [&] { a.Add(b); });
    });
    Case("equality", [] {
        Print("values", DictionaryValue(1) == DictionaryValue(1), DictionaryValue(1) == DictionaryValue(size_t(1)),
              DictionaryValue(0.5f) == DictionaryValue(0.5),
              DictionaryValue(*View({2}, {1, 2})) == DictionaryValue(*View({2}, {1, 3})),
              DictionaryValue(Axis(1)) != DictionaryValue(Axis(2)));
    });
    Case("bad_files", [] {
        const std::string bytes = Bytes(DataFile("every_type.dictionary"));
        std::ofstream("short.dictionary", std::ios::binary) << bytes.substr(0, bytes.size() - 5);
        PrintRefusal("missing", [] { Dictionary::Load(L"absent.dictionary"); });
        PrintRefusal("cut_short", [] { Dictionary::Load(L"short.dictionary"); });
    });
}
